"""`python -m remediator.checks.gpu CHECK EFFORT UUID` prints one line of JSON. A crash or a hang costs one GPU."""

import json
import os
import sys

from remediator.checks.gpu import measure
from remediator.checks.gpu.driver import CudaError, Device, load_library

if __name__ == "__main__":
    check, effort, uuid = sys.argv[1:]
    os.environ |= {"CUDA_VISIBLE_DEVICES": uuid, "CUDA_CACHE_DISABLE": "1"}
    work = {"memory-bandwidth": measure.bandwidth, "known-answer": measure.known_answer}[check]
    try:
        found = work(Device(load_library()), {"thorough": measure.THOROUGH, "quick": measure.QUICK}[effort])
    except CudaError as error:
        found = {"error": str(error), "code": error.code}
    print(json.dumps(found))
