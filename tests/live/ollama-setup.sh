#!/bin/sh
# Installs conda-forge's Ollama, and the weights that the live test serves, in the folder given.
set -eu
dir=$1
repo=HuggingFaceTB/SmolLM2-1.7B-Instruct

if [ ! -x "$dir/env/bin/ollama" ]; then
  micromamba create --yes --quiet --prefix "$dir/env" --override-channels -c conda-forge 'ollama>=0.24=cpu*'
fi

# `make demo` downloads the same files.
hub=${HF_HUB_CACHE:-${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}/hub}
cached=$hub/models--$(echo "$repo" | sed 's|/|--|')
snapshot=$cached/snapshots/$(cat "$cached/refs/main" 2>/dev/null || true)

mkdir -p "$dir/weights"
for name in config.json tokenizer.json tokenizer_config.json model.safetensors; do
  file=$dir/weights/$name
  [ ! -f "$file" ] || continue
  # A hard link, since Ollama refuses a symbolic one that leaves the folder.
  ln -L "$snapshot/$name" "$file" 2>/dev/null && continue
  echo "Downloading $repo/$name"
  curl --fail --location --progress-bar --output "$file.part" \
    "${HF_ENDPOINT:-https://huggingface.co}/$repo/resolve/main/$name"
  mv "$file.part" "$file"
done
