# What the checks install and build. Each sources this from the repository's root.
root=$PWD
export PATH=$PATH:/usr/sbin PYTHONDONTWRITEBYTECODE=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# need_cargo_tool NAME puts the tool on PATH.
need_cargo_tool() {
    local prefix=$root/target/tools/$1
    PATH=$PATH:$prefix/bin
    command -v "$1" >/dev/null ||
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1" &>/dev/null ||
        cargo install --quiet --debug --locked --root "$prefix" --config profile.dev.debug=false "$1"
}

# need_debian COMMAND PACKAGE... installs the packages, unless the command is there.
need_debian() {
    local as_root=sudo
    ((EUID)) || as_root=
    if ! command -v "$1" >/dev/null; then
        $as_root apt-get update -qq
        $as_root apt-get install -qq --yes --no-install-recommends "${@:2}" >/dev/null
    fi
}

# Sets GATEWAY to the program, unless it names one already.
need_gateway() {
    if [[ -z ${GATEWAY:-} ]]; then
        # After the tests have run, this builds nothing.
        (cd "$root" && cargo test --quiet --workspace --test cli --no-run)
        GATEWAY=${CARGO_TARGET_DIR:-$root/target}/debug/tower-harness
    fi
    export GATEWAY
}

# need_python NAME PIN... puts an environment with those packages first on PATH.
need_python() {
    local folder=$root/target/tools/$1
    shift
    if [[ $(cat "$folder/pins" 2>/dev/null) != "$*" ]]; then
        python3 -m venv --clear "$folder"
        "$folder/bin/pip" install --quiet "$@"
        echo "$*" >"$folder/pins"
    fi
    PATH=$folder/bin:$PATH
}

# check_types PATH... runs mypy against the packages of the Python that is on PATH.
check_types() (
    python=$(python3 -c 'import sys; print(sys.executable)')
    need_python mypy mypy==2.5.0
    mypy --strict --python-executable "$python" --cache-dir "$root/target/tools/mypy/cache" "$@"
)

# Sets WHEEL to the Python package's wheel, which is built unless it is newer than its sources.
need_wheel() {
    local folder=$root/target/wheel
    WHEEL=$(echo "$folder"/*.whl)
    if [[ ! -f $WHEEL || -n $(find "$root"/{Cargo.*,python,tower-*} -newer "$WHEEL" -print -quit) ]]; then
        rm -rf "$folder"
        (
            need_python maturin maturin==1.17.3
            maturin build --quiet --locked --profile dev --manifest-path "$root/python/Cargo.toml" --out "$folder"
        )
        WHEEL=$(echo "$folder"/*.whl)
    fi
}
