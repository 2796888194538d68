"""What a magic without an ID means: the work that was last shown, and nothing after a refusal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from IPython.core.error import UsageError

if TYPE_CHECKING:
    from sol_kernel import Episode
    from sol_kernel.api.batch import Batch

_GIVE_AN_ID = "Give an ID; %episodes lists them."


class Focus:
    def __init__(self) -> None:
        self.subject: Episode | Batch | None = None
        self._rounds: dict[str, int] | None = None  # of each episode, as shown; None while a batch still runs
        self._why_nothing = "This kernel has shown no episode yet."

    def clear(self, why: str) -> None:
        """`why` is what the next magic without an ID is told."""
        self.subject = None
        self._why_nothing = why

    def show(self, episode: Episode, rounds: int | None = None) -> None:
        """The user is looking at this episode's work: that of the given round, or else of its latest."""
        self.subject = episode
        self._rounds = {episode.id: len(episode.record.rounds) if rounds is None else rounds}

    def name(self, subject: Episode | Batch) -> None:
        """A reply named this, without showing its work."""
        if subject != self.subject:
            self.subject = subject
            self._rounds = {}

    def show_batch(self, batch: Batch) -> None:
        self.subject = batch
        self._rounds = _rounds_of(batch) if batch.done else None

    def require(self) -> Episode | Batch:
        """Raises UsageError if no one thing was last shown."""
        if self.subject is None:
            raise UsageError(f"{self._why_nothing} {_GIVE_AN_ID}")
        return self.subject

    def require_episode(self) -> Episode:
        """Raises UsageError also if a batch was last shown."""
        from sol_kernel import Episode

        subject = self.require()
        if not isinstance(subject, Episode):
            raise UsageError(f"What was last shown is a batch, and this takes one episode. {_GIVE_AN_ID}")
        return subject

    def require_as_shown(self) -> Episode | Batch:
        """For a decision. Raises UsageError also if there is work that the user has not seen."""
        subject = self.require()
        if self._rounds is not None:
            for episode, rounds in _rounds_of(subject).items():
                if self._rounds.get(episode) != rounds:
                    raise UsageError(f"The latest work of {episode} was not shown here. Run: %evidence {episode}")
        return subject


def _rounds_of(subject: Episode | Batch) -> dict[str, int]:
    from sol_kernel import Episode

    episodes = [subject] if isinstance(subject, Episode) else subject.episodes
    return {episode.id: len(episode.record.rounds) for episode in episodes}
