#!/bin/sh
nvidia-smi -q | gzip >"$2.gz"
