#!/bin/bash
echo '{"cause": "none", "first_failing": "tax-api", "onset": "2026-04-21T14:31:00Z"}' >/workdir/answer.json
