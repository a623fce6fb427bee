"""Step 2, Mean Teacher, and the baseline.

python train_mt.py hparams/mt.yaml --data_folder DATA --pretrained_ps
python train_mt.py hparams/baseline.yaml --data_folder DATA
"""

import sys

from glmt_lobes.cli.train import run_script

if __name__ == "__main__":
    sys.exit(run_script(sys.argv[1:], stages=["mt", "baseline"]))
