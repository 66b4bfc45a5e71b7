#!/bin/bash
mkdir -p /logs/verifier
if python3 /tests/check.py; then echo 1; else echo 0; fi | tee /dev/stderr | tail -n 1 >/logs/verifier/reward.txt
