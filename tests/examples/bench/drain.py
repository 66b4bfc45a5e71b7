"""Groups a log with drain3. Prints the seconds, and then the size and the first line of each group."""

import sys
import time

from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig

config = TemplateMinerConfig()
# As triage does, it masks words with digits. Without that it groups worse.
config.masking_instructions = [MaskingInstruction(r"\b\w*\d\w*", "N")]
miner = TemplateMiner(config=config)
first_lines: dict[int, int] = {}
began = time.perf_counter()
with open(sys.argv[1]) as log:
    for number, line in enumerate(log, 1):
        first_lines.setdefault(miner.add_log_message(line.partition(" ")[2])["cluster_id"], number)
print(time.perf_counter() - began)
for cluster in miner.drain.clusters:
    print(cluster.size, first_lines[cluster.cluster_id])
