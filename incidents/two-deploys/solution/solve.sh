#!/bin/bash
echo '{"cause": "aa09fb61bbaff3885d0bb8e7dde5d6ffaf8cf715", "first_failing": "sessions", "onset": "2026-08-18T14:42:00Z"}' >/workdir/answer.json
