use std::{
    borrow::Cow,
    error::Error,
    fmt,
    sync::{Arc, OnceLock},
};

use jsonschema::{Draft, ValidationError, Validator};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;

use crate::{
    Invalid, Limits, coerce::Coercer, describe, foreign, patterns::CostlyPatterns, unions,
};

/// The validator collects all faults or only the first, and each part of a value can have some.
const MAX_PARTS_EXPLAINED: usize = 2048;

/// A compiled JSON Schema, with limits. Clones share the compiled form.
#[derive(Clone)]
pub struct Schema {
    compiled: Arc<Compiled>,
    limits: Limits,
}

struct Compiled {
    /// What the validator was compiled from.
    json: Value,
    /// The schema as it was given, if `json` is a translation.
    source: Option<Value>,
    ignored: Vec<String>,
    validator: Validator,
    patterns: CostlyPatterns,
    /// Compiled at the first fault. Absent if the schema cannot be rewritten.
    explainer: OnceLock<Option<Validator>>,
}

impl Schema {
    /// Compiles a schema: draft 2020-12 unless `$schema` names another, with formats asserted.
    ///
    /// # Errors
    ///
    /// If it is not a valid schema, or refers to another document. Nothing is ever fetched.
    pub fn new(json: Value) -> Result<Self, SchemaError> {
        let patterns = CostlyPatterns::of(&json);
        let validator = compile_with(&json, &patterns).map_err(|error| SchemaError::new(&error))?;
        Ok(Self::compiled(Compiled {
            patterns,
            json,
            source: None,
            ignored: Vec::new(),
            validator,
            explainer: OnceLock::new(),
        }))
    }

    /// Compiles a schema that someone else wrote, such as an MCP server's.
    ///
    /// `format` is an annotation, and older drafts and OpenAPI's `nullable` are understood. A keyword
    /// that is not understood is [ignored](Self::ignored), and the rest still applies.
    ///
    /// ```
    /// # use serde_json::json;
    /// let schema = json!({ "type": "string", "nullable": true, "maxLength": "ten" });
    /// let schema = tower_schema::Schema::foreign(schema);
    /// assert!(schema.check(&json!(null)).is_ok() && schema.check(&json!(7)).is_err());
    /// assert_eq!(schema.ignored(), ["#/maxLength"]);
    /// ```
    pub fn foreign(json: Value) -> Self {
        Self::translated(json, false)
    }

    /// Like [`foreign`](Self::foreign), with formats asserted.
    pub fn foreign_with_formats(json: Value) -> Self {
        Self::translated(json, true)
    }

    fn translated(source: Value, checks_formats: bool) -> Self {
        let foreign::Translation { schema, ignored } = foreign::translate(&source, checks_formats);
        let patterns = CostlyPatterns::of(&schema);
        let (json, validator, ignored) = match compile_with(&schema, &patterns) {
            Ok(validator) => (schema, validator, ignored),
            Err(_) => {
                let anything = compile(&true.into()).expect("`true` is a schema");
                (true.into(), anything, vec!["#".into()])
            }
        };
        Self::compiled(Compiled {
            json,
            patterns,
            source: Some(source),
            ignored,
            validator,
            explainer: OnceLock::new(),
        })
    }

    fn compiled(compiled: Compiled) -> Self {
        Self {
            compiled: Arc::new(compiled),
            limits: Limits::new(),
        }
    }

    /// Where a [`foreign`](Self::foreign) schema has keywords that are not checked, since they or
    /// their parts were not understood.
    pub fn ignored(&self) -> &[String] {
        &self.compiled.ignored
    }

    /// The schema of the JSON that `T` is read from, for arguments and model output.
    ///
    /// # Errors
    ///
    /// If the type's schema is not valid, as with a broken pattern.
    pub fn of<T: JsonSchema + ?Sized>() -> Result<Self, SchemaError> {
        Self::new(Self::json_of::<T>())
    }

    /// The schema of the JSON that `T` is written as, for results.
    ///
    /// # Errors
    ///
    /// As for [`of`](Self::of).
    pub fn of_serialized<T: JsonSchema + ?Sized>() -> Result<Self, SchemaError> {
        Self::new(Self::json_of_serialized::<T>())
    }

    /// What [`of`](Self::of) compiles.
    #[doc(hidden)]
    pub fn json_of<T: JsonSchema + ?Sized>() -> Value {
        generate::<T>(SchemaSettings::for_deserialize)
    }

    /// What [`of_serialized`](Self::of_serialized) compiles.
    #[doc(hidden)]
    pub fn json_of_serialized<T: JsonSchema + ?Sized>() -> Value {
        generate::<T>(SchemaSettings::for_serialize)
    }

    /// Sets the limits on size and depth.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// The schema as JSON.
    pub fn as_json(&self) -> &Value {
        self.compiled.source.as_ref().unwrap_or(&self.compiled.json)
    }

    /// Checks a value against the limits, and then the schema.
    ///
    /// # Errors
    ///
    /// With the value's first faults.
    pub fn check(&self, value: &Value) -> Result<(), Invalid> {
        self.limits.check(value)?;
        self.compiled.patterns.bound(value, || {
            if self.compiled.validator.is_valid(value) {
                return Ok(());
            }
            Err(self.explain(value))
        })
    }

    /// [Parses](Limits::parse) argument text, and checks it.
    ///
    /// # Errors
    ///
    /// If either step fails.
    pub fn parse(&self, text: &str) -> Result<Value, Invalid> {
        let value = self.limits.parse(text)?;
        self.check(&value).map(|()| value)
    }

    /// Like [`check`](Self::check), but where the schema takes no string, a string that spells a
    /// number, boolean, array or object exactly becomes one. A null member that the schema names, and
    /// takes no null for, is dropped. A valid value is borrowed as it is.
    ///
    /// ```
    /// # use serde_json::json;
    /// let schema = tower_schema::Schema::of::<Vec<u64>>()?;
    /// assert_eq!(*schema.coerce(&json!(["5", 6]))?, json!([5, 6]));
    /// assert!(schema.coerce(&json!(["1.5"])).is_err());
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// With the faults that remain.
    pub fn coerce<'a>(&self, value: &'a Value) -> Result<Cow<'a, Value>, Invalid> {
        self.limits.check(value)?;
        let coerced = self.compiled.patterns.bound(value, || {
            if self.compiled.validator.is_valid(value) {
                return Ok(None);
            }
            let (root, limits) = (&self.compiled.json, &self.limits);
            let mut copy = value.clone();
            match (Coercer { root, limits }).coerce(&mut copy, &[root]) {
                true => Ok(Some(copy)),
                false => Err(self.explain(value)),
            }
        })?;
        match coerced {
            Some(copy) => self.check(&copy).map(|()| Cow::Owned(copy)),
            None => Ok(Cow::Borrowed(value)),
        }
    }

    pub(crate) fn current_limits(&self) -> &Limits {
        &self.limits
    }

    fn explain(&self, value: &Value) -> Invalid {
        let Compiled {
            json,
            validator,
            explainer,
            patterns,
            ..
        } = &*self.compiled;
        let explainer = explainer.get_or_init(|| {
            let has_conditions = !matches!(validator.draft(), Draft::Draft4 | Draft::Draft6);
            has_conditions.then(|| compile_with(&unions::rewritten(json), patterns).ok())?
        });
        let validator = explainer.as_ref().unwrap_or(validator);
        let faults = |error| describe::faults(&error);
        if parts(value) <= MAX_PARTS_EXPLAINED {
            Invalid::new(validator.iter_errors(value).flat_map(faults))
        } else {
            Invalid::new(validator.validate(value).err().into_iter().flat_map(faults))
        }
    }
}

fn generate<T: JsonSchema + ?Sized>(direction: fn(SchemaSettings) -> SchemaSettings) -> Value {
    let generator = direction(SchemaSettings::draft2020_12()).into_generator();
    generator.into_root_schema_for::<T>().into()
}

fn parts(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(parts).sum(),
        Value::Object(members) => members.values().map(parts).sum(),
        _ => 0,
    }
}

pub(crate) fn compile(json: &Value) -> Result<Validator, ValidationError<'static>> {
    compile_with(json, &CostlyPatterns::default())
}

fn compile_with(
    json: &Value,
    patterns: &CostlyPatterns,
) -> Result<Validator, ValidationError<'static>> {
    let options = patterns.install(jsonschema::options().offline());
    options.should_validate_formats(true).build(json)
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema")
            .field("json", self.as_json())
            .field("limits", &self.limits)
            .finish()
    }
}

/// A schema that cannot be compiled.
#[derive(Clone, Debug)]
pub struct SchemaError(String);

impl SchemaError {
    fn new(error: &ValidationError<'_>) -> Self {
        Self(match error.instance_path().as_str() {
            "" => format!("the schema is not valid: {error}"),
            path => format!("the schema is not valid at {path}: {error}"),
        })
    }
}

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for SchemaError {}
