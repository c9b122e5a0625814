# Sourced from the repository's root. `need NAME` puts a cargo tool on PATH, installing it under
# target/tools if it is not there already.

need() {
    local prefix=$PWD/target/tools/$1
    PATH=$PATH:$prefix/bin
    command -v "$1" >/dev/null ||
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1" &>/dev/null ||
        cargo install --quiet --debug --locked --root "$prefix" --config profile.dev.debug=false "$1"
}
