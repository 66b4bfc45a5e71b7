#!/bin/bash
echo '{"cause": "f416babe195eef497528b06e7590bf32a6d15079", "first_failing": "thumbs", "onset": "2026-03-10T05:35:00Z"}' >/workdir/answer.json
