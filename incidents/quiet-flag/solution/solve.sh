#!/bin/bash
echo '{"cause": "mutual_friends", "first_failing": "profiles", "onset": "2026-05-06T09:04:00Z"}' >/workdir/answer.json
