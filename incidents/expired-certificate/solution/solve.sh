#!/bin/bash
echo '{"cause": "none", "first_failing": "ledger", "onset": "2026-07-01T00:00:00Z"}' >/workdir/answer.json
