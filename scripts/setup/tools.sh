# Sourced by the scripts one folder up. Everything is installed under $tools, and nowhere else.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
tools=${THINKFN_TOOLS:-$root/.tools}
target=${CARGO_TARGET_DIR:-$root/target}
cd "$root"

say() { printf '==> %s\n' "$*" >&2; }

# use_venv NAME GROUP...: activates a virtual environment that has these groups of pyproject.toml.
use_venv() {
    local venv=$tools/$1 wanted group
    shift
    [ -x "$venv/bin/python" ] || python3 -m venv "$venv"
    export VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH
    wanted=$(cksum <pyproject.toml)
    for group in "$@"; do
        [ "$(cat "$venv/$group.installed" 2>/dev/null)" = "$wanted" ] && continue
        say "Installing Python packages: $group"
        python -m pip install --quiet 'pip>=25.1' && python -m pip install --quiet --group "$group" || return
        echo "$wanted" >"$venv/$group.installed"
    done
}

# Puts conda-forge's llama-server on PATH.
use_llama_cpp() {
    if [ ! -x "$tools/llama.cpp/bin/llama-server" ]; then
        say "Installing llama.cpp"
        (use_venv model-venv model && python scripts/setup/install_conda.py "$tools/llama.cpp" 'llama.cpp ==9222 cpu*') || return
    fi
    # The prefix holds many other programs, which must not shadow the machine's own.
    mkdir -p "$tools/bin" && ln -sf "$tools/llama.cpp/bin/llama-server" "$tools/bin/"
    export PATH=$tools/bin:$PATH
}

# install_clis: prints a folder that holds our own pinned copies of `claude` and `codex`, and the `node` that they need.
install_clis() {
    local packages=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4) folder=$tools/clis
    if [ "$(cat "$folder/installed" 2>/dev/null)" != "${packages[*]}" ]; then
        say "Installing ${packages[*]}"
        if ! command -v npm >/dev/null; then
            (use_venv model-venv model && python scripts/setup/install_conda.py "$tools/node" 'nodejs >=20') >&2 || return
            local PATH=$tools/node/bin:$PATH
        fi
        npm install --silent --no-audit --no-fund --prefix "$folder" --cache "$folder/cache" "${packages[@]}" >&2 || return
        ln -sf "$(node -p process.execPath)" "$folder/node_modules/.bin/node"
        rm -rf "$folder/cache"
        echo "${packages[*]}" >"$folder/installed"
    fi
    echo "$folder/node_modules/.bin"
}

# conda_program PROGRAM PACKAGE: prints the path of a program from conda-forge.
conda_program() {
    if [ ! -x "$tools/$1/bin/$1" ]; then
        say "Installing $2"
        (use_venv model-venv model && python scripts/setup/install_conda.py "$tools/$1" "$2") >&2 || return
    fi
    echo "$tools/$1/bin/$1"
}

install_temporal() { conda_program temporal 'temporalio-cli ==1.7.0'; }

install_tmux() { command -v tmux || conda_program tmux 'tmux >=3.3'; }
install_gh() { conda_program gh 'gh ==2.102.0'; }
install_glab() { conda_program glab 'glab ==1.91.0'; }

# fetch_model 360M|135M: prints the path of that SmolLM2 model's GGUF file.
fetch_model() {
    local file=$tools/models/smollm2-$1.gguf
    if [ ! -f "$file" ]; then
        say "Fetching SmolLM2-$1-Instruct"
        mkdir -p "$tools/models"
        (use_venv model-venv model && python scripts/setup/smollm_to_gguf.py "HuggingFaceTB/SmolLM2-$1-Instruct" "$file") >&2 || return
    fi
    echo "$file"
}

# install_thinkfn [--release]: builds the wheel and installs it in the active virtual environment.
install_thinkfn() {
    say "Building the thinkfn wheel"
    rm -rf "$tools/wheel"
    maturin build --quiet --out "$tools/wheel" "$@"
    python -m pip install --quiet --force-reinstall --no-deps "$tools"/wheel/*.whl
}
