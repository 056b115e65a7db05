#!/usr/bin/env bash
# Installs the peers with micromamba into $TWINGRAD_PEERS, and builds the libtorch program there.
# They pin different versions, so each has an environment of its own.
set -euo pipefail
peers=${TWINGRAD_PEERS:-$HOME/.cache/twingrad-peers}
source=$(dirname "$0")/libtorch_peer.cpp

while read -r name packages; do
  [[ ! -x $peers/$name/bin/python ]] || continue
  command -v micromamba >/dev/null || { echo "The peers need micromamba on the PATH." >&2; exit 1; }
  read -ra wanted <<<"$packages"
  micromamba create --quiet --yes --prefix "$peers/$name" --channel conda-forge numpy "${wanted[@]}" </dev/null
done <<'END'
torch python=3.12 pytorch-cpu>=2.12
scatter pytorch_scatter=*=cpu*
jax python=3.12 jax jaxlib=*=cpu*
END

if [[ ! $peers/libtorch_peer -nt $source ]]; then
  prefix=$peers/torch
  g++ -std=c++20 -O2 "$source" -o "$peers/libtorch_peer" \
    -isystem "$prefix/include" -isystem "$prefix/include/torch/csrc/api/include" \
    -L"$prefix/lib" -ltorch_cpu -lc10 -Wl,-rpath,"$prefix/lib",--allow-shlib-undefined
fi
