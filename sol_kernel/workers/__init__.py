"""Workers, behind one protocol: a module with `async def run(turn) -> Ending`."""

from sol_kernel.workers.endpoints import through_gateway
from sol_kernel.workers.kinds import inspect_models, is_priced, litter_of, round_price, run_worker, secrets_of
from sol_kernel.workers.prompts import correction_prompt, task_prompt
from sol_kernel.workers.protocol import Halt, Meter, Reply, Tools, Turn, Usage, can_resume
from sol_kernel.workers.rlm_host import in_rlm_host

__all__ = [
    "Halt",
    "Meter",
    "Reply",
    "Tools",
    "Turn",
    "Usage",
    "can_resume",
    "correction_prompt",
    "in_rlm_host",
    "inspect_models",
    "is_priced",
    "litter_of",
    "round_price",
    "run_worker",
    "secrets_of",
    "task_prompt",
    "through_gateway",
]
