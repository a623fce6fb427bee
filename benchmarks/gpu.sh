#!/usr/bin/env bash
# A GPU in under ten minutes: parity tests, the benchmark, then the paper-size recipe for the time left.
# From the repository's root, with the test extra installed: benchmarks/gpu.sh DATA OUTPUT [EPOCHS]
set -euo pipefail
data=${1:?usage: benchmarks/gpu.sh DATA OUTPUT [EPOCHS]} output=${2:?give an output folder} epochs=${3:-15}
python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch finds no GPU")'
mkdir -p "$output"

python -m pytest -q tests/lobes/test_parity.py -k cuda | tee "$output/parity.txt"
# torch.compile is left out: compiling alone would take most of the ten minutes.
python -m benchmarks.training --device cuda --versions plain stock | tee "$output/benchmark.md"

# SIGTERM leaves a checkpoint, and the same command continues from it.
timeout $((SECONDS < 540 ? 560 - SECONDS : 20)) python -m glmt_lobes train all --data_folder "$data" \
    --output_folder "$output/run" --number_of_epochs "$epochs" --baseline.number_of_epochs $((2 * epochs)) \
    --ramp_up_epochs $((epochs / 4)) --noprogressbar 2>&1 |
    while IFS= read -r line; do echo "$SECONDS s: $line"; done | tee "$output/training.txt" || [ $? = 124 ]
