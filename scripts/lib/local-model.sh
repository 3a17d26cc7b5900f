# shellcheck shell=bash
# A small open model behind a private Ollama server, kept under $TOOLS. Source common.sh first.

LOCAL_MODEL_SOURCE=HuggingFaceTB/SmolLM2-1.7B-Instruct
local_model_name=smollm2-1.7b-instruct
local_model_home=$TOOLS/local-model
local_model_pid=

# Fetches and imports whatever is missing: a download of 3.4 GB, of which 1.8 GB stay.
local_model_install() {
  local blob weights=$local_model_home/weights stamp=$local_model_home/imported
  need_conda ollama 'ollama=0.24.*=cpu*' huggingface_hub
  [[ $(cat "$stamp" 2>/dev/null) != "$LOCAL_MODEL_SOURCE" ]] || return 0

  say "fetching $LOCAL_MODEL_SOURCE (3.4 GB) into $local_model_home"
  "$TOOLS/ollama/bin/hf" download "$LOCAL_MODEL_SOURCE" --local-dir "$weights" \
    config.json generation_config.json model.safetensors \
    special_tokens_map.json tokenizer.json tokenizer_config.json >&2 ||
    die "cannot download $LOCAL_MODEL_SOURCE" "run this again; the download goes on where it stopped"
  cat >"$weights/Modelfile" <<'MODELFILE'
FROM .
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_ctx 4096
MODELFILE

  say "importing it, which takes a few minutes"
  # A subshell, so that its trap leaves the caller's alone.
  (
    trap local_model_stop EXIT
    local_model_start
    local_model_ollama create "$LOCAL_MODEL" --quantize q8_0 --file "$weights/Modelfile" \
      >"$local_model_home/import.log" 2>&1 &
    wait $! || die "cannot import the model" "see $local_model_home/import.log"
  ) || exit
  printf '%s\n' "$LOCAL_MODEL_SOURCE" >"$stamp"
  rm -rf "$weights"
  # The import leaves 6 GB of intermediate files that no manifest names.
  for blob in "$local_model_home"/models/blobs/sha256-*; do
    grep -qr "${blob##*-}" "$local_model_home/models/manifests" || rm -f "$blob"
  done
}

# Becomes ollama, with a home of its own so that the user's models and key are not touched.
local_model_ollama() {
  HOME=$local_model_home OLLAMA_MODELS=$local_model_home/models OLLAMA_HOST=$local_model_address \
    OLLAMA_NO_CLOUD=1 exec "$TOOLS/ollama/bin/ollama" "$@"
}

# Starts the server on a free loopback port, and exports OPENAI_BASE_URL and LOCAL_MODEL.
# Set `trap local_model_stop EXIT` first.
local_model_start() {
  local deadline=$((SECONDS + 120))
  mkdir -p "$local_model_home"
  local_model_log=$(mktemp)
  local_model_address=127.0.0.1:0
  local_model_ollama serve >"$local_model_log" 2>&1 </dev/null &
  local_model_pid=$!
  # Only the log tells which port it got.
  until local_model_address=$(grep -o -m 1 'Listening on 127\.0\.0\.1:[0-9]*' "$local_model_log"); do
    if ((SECONDS > deadline)) || ! kill -0 "$local_model_pid" 2>/dev/null; then
      tail "$local_model_log" >&2
      die "ollama did not start"
    fi
    sleep 0.1
  done
  local_model_address=${local_model_address##* }
  export OPENAI_BASE_URL=http://$local_model_address/v1 LOCAL_MODEL=$local_model_name
}

local_model_stop() {
  [[ -n $local_model_pid ]] || return 0
  # It unloads the model, and with that ends its own children, before it exits.
  kill "$local_model_pid" 2>/dev/null || true
  wait "$local_model_pid" 2>/dev/null || true
  rm -f "$local_model_log"
  local_model_pid=
}
