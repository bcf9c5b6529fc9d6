#!/bin/sh
# Runs a command against a small open model on this machine, with no key:
#
#     cd examples/orchard && ../local-model.sh ../../your_program.sh -p "What is ...?"
#
# Arguments that start with a dash go to mote itself. The first run fetches llama.cpp from
# conda-forge, unless llama-server is on the PATH, and a model from Hugging Face.
#
#   LOCAL_MODEL    smollm3 (the default, a download of 6 GB), qwen3 or qwen2.5
#   LOCAL_CONTEXT  the server's context window in tokens (8192)
#   LOCAL_THREADS  how many threads the server uses (one for each core)
#   LOCAL_CACHE    where downloads are kept (~/.cache/mote-local-model)
set -eu
here=$(dirname -- "$(readlink -f -- "$0")")
cache=${LOCAL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mote-local-model}
model=${LOCAL_MODEL:-smollm3}

say() { echo "local-model: $*" >&2; }
die() {
  say "$@"
  exit 2
}

download() { # REPOSITORY FILE TARGET
  [ -f "$3" ] && return
  say "fetching $2 from $1"
  curl -fsSL -o "$3.part" "https://huggingface.co/$1/resolve/main/$2" && mv "$3.part" "$3"
}

convert_smollm3() { # TARGET
  mkdir -p "$cache/checkpoint"
  for file in config.json tokenizer.json chat_template.jinja \
    model-00001-of-00002.safetensors model-00002-of-00002.safetensors; do
    download HuggingFaceTB/SmolLM3-3B "$file" "$cache/checkpoint/$file" || return
  done
  say "converting to GGUF"
  python3 -m venv "$cache/python" && "$cache/python/bin/pip" install -q gguf >&2 &&
    "$cache/python/bin/python" "$here/local-model/to_gguf.py" "$cache/checkpoint" "$1.part" &&
    mv "$1.part" "$1" && rm -r "$cache/checkpoint" "$cache/python"
}

fetch() { # MODEL
  case $1 in
  qwen3) download Qwen/Qwen3-0.6B-GGUF Qwen3-0.6B-Q8_0.gguf "$cache/$1.gguf" ;;
  qwen2.5) download Qwen/Qwen2.5-0.5B-Instruct-GGUF qwen2.5-0.5b-instruct-q8_0.gguf "$cache/$1.gguf" ;;
  smollm3) convert_smollm3 "$cache/$1.gguf" ;;
  *) die "LOCAL_MODEL is smollm3, qwen3 or qwen2.5, not $1" ;;
  esac
}

find_server() {
  server=$(command -v llama-server) && return
  server=$cache/llama/bin/llama-server
  [ -x "$server" ] && return
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "install llama.cpp, or micromamba to fetch it"
  say "fetching llama.cpp"
  "$conda" create -q -y -p "$cache/llama" --override-channels -c conda-forge 'llama.cpp=*=cpu*' >&2
}

start_server() {
  port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  set -- --model "$cache/$model.gguf" --host 127.0.0.1 --port "$port" --jinja --parallel 1 \
    --ctx-size "${LOCAL_CONTEXT:-8192}" --threads "${LOCAL_THREADS:--1}" --temp 0.2 --reasoning off
  env -i HOME="$cache" "$server" "$@" </dev/null >"$cache/server.log" 2>&1 &
  pid=$!
  trap 'kill "$pid" 2>/dev/null && wait "$pid" || :' EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM
  until curl -fs --noproxy '*' -o /dev/null "http://127.0.0.1:$port/health"; do
    kill -0 "$pid" 2>/dev/null || die "llama-server stopped; see $cache/server.log"
    sleep 1
  done
}

[ $# -gt 0 ] || die "give a command to run, or flags for mote such as: -p \"task\""
case $1 in -*) set -- "$here/../your_program.sh" "$@" ;; esac
mkdir -p "$cache"
[ -f "$cache/$model.gguf" ] || fetch "$model" ||
  die "$model could not be fetched; check the connection to huggingface.co"
find_server
start_server
env -u OPENROUTER_API_KEY -u OPENROUTER_BASE_URL -u OPENAI_API_KEY \
  no_proxy="${no_proxy:-${NO_PROXY:-}},127.0.0.1" \
  OPENAI_BASE_URL="http://127.0.0.1:$port/v1" MOTE_MODEL="$model" "$@"
