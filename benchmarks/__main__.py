"""python -m benchmarks [NAME [OPTIONS]] runs one benchmark; the default is `scoring`."""

import runpy
import sys

BENCHMARKS = {
    "scoring": "masks scored a second, against a cross_val_score loop",
    "shapes": "the same on odd shapes, scorers and column types",
    "searching": "whole searches against other tools, and the default fit's time",
    "own_model": "halving a tall table for LightGBM, against selection by gain and RFE",
    "interfaces": "every feature through its interface, on a small, a wide and a tall table",
    "startup": "the command line, with and without compiled kernels",
    "updates": "moving the swarm, against NumPy and pyswarms",
    "reading": "reading wide files",
    "memory": "time and memory on large tables",
    "cluster": "Dask workers",
    "linear": "ridge, logistic regression and PLS, against scikit-learn and ikpls",
    "gpu_linear": "ridge on a GPU, against torch",
    "gpu_knn": "k-NN on a GPU, against torch",
    "gpu_forest": "forests on a GPU, against scikit-learn",
    "gpu_default": "nested evaluation of the default on a GPU (takes a data folder), or its launch counts",
    "quality": "held-out scores against other selectors (takes a data folder)",
    "coverage": "how often the interval holds the true score, and the verdict on noise",
    "forest_quality": "our forest's held-out scores against scikit-learn's (takes a data folder)",
    "paper": "the WBSCA paper's tables (takes a data folder)",
}

name = sys.argv.pop(1) if len(sys.argv) > 1 else "scoring"
if name not in BENCHMARKS:
    print(__doc__, *(f"  {name:<15} {purpose}" for name, purpose in BENCHMARKS.items()), sep="\n")
    sys.exit(name not in ("-h", "--help"))
runpy.run_module(f"benchmarks.{name}", run_name="__main__", alter_sys=True)
