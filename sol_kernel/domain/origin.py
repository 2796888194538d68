"""The kinds of episode."""

from __future__ import annotations

from sol_kernel.base.codes import Word


class Origin(Word):
    """Where an episode's work comes from. Only a delegated one says anything of how well a model does tasks."""

    DELEGATED = "delegated"
    JUDGED = "judged"  # a ref, a patch or the working files: no worker ran
    DRAFT = "draft"  # a model wrote tests for a task, and nothing that can ship
