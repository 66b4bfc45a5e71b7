#!/bin/bash
echo '{"cause": "e9fb0910dba5ffaed9980f04c00e1627c0e609b0", "first_failing": "db", "onset": "2026-09-02T11:57:30Z"}' >/workdir/answer.json
