"""Step 1, Guided Learning: python train_gl.py hparams/gl.yaml --data_folder DATA"""

import sys

from glmt_lobes.cli.train import run_script

if __name__ == "__main__":
    sys.exit(run_script(sys.argv[1:], stages=["gl"]))
