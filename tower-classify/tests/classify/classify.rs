use std::{error::Error, future::ready};

use tower::{Layer, ServiceExt, service_fn};
use tower_classify::{BoxError, Class, ClassifyLayer, Code, Failure};

async fn classified(result: Result<u16, BoxError>) -> Result<u16, Failure> {
    let layer = ClassifyLayer::new(|result: &Result<u16, BoxError>| match result {
        Ok(0) => Some(Failure::new(Code::InvalidResult, "zero")),
        Err(error) if error.to_string() == "refused" => Some(Failure::retryable("down")),
        _ => None,
    });
    layer.layer(service_fn(ready)).oneshot(result).await
}

#[tokio::test]
async fn a_bad_success_becomes_a_failure() {
    assert_eq!(classified(Ok(1)).await.unwrap(), 1);
    assert_eq!(
        classified(Ok(0)).await.unwrap_err().code(),
        Code::InvalidResult
    );
}

#[tokio::test]
async fn a_judged_error_stays_as_the_source() {
    let failure = classified(Err("refused".into())).await.unwrap_err();
    assert_eq!(failure.class(), Class::Retryable);
    assert_eq!(failure.source().unwrap().to_string(), "refused");
}

#[tokio::test]
async fn an_unjudged_error_is_ambiguous_unless_it_has_a_class() {
    assert_eq!(
        classified(Err("odd".into())).await.unwrap_err().class(),
        Class::Ambiguous
    );
    let stated = Failure::fatal("no such order");
    assert_eq!(
        classified(Err(stated.into())).await.unwrap_err().class(),
        Class::Fatal
    );
}
