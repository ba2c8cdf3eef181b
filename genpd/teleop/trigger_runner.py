"""A camera's detector and trigger, off the capture path."""

from collections.abc import Callable, Sequence
from functools import partial

from genpd.agents.detection import Detection
from genpd.agents.trigger import Trigger
from genpd.teleop.ends import Worker
from genpd.teleop.video_sender import PushedFrame


class TriggerRunner:
    """Runs a trigger on a camera's frames. One that cannot keep up sees only the newest. It is called under a lock.

    Args:
        trigger: With its detector, unless every frame brings its detections.
        worker: Where it runs.
        delivered_s: Gives the capture time of the camera's newest frame that has reached the operator.
        on_messages: Takes what the trigger said about a frame.
        on_error: Takes what it raised.

    Attributes:
        message_bytes: All that it has said.
    """

    def __init__(
        self,
        trigger: Trigger,
        worker: Worker,
        delivered_s: Callable[[], float],
        on_messages: Callable[[Sequence[bytes]], None],
        on_error: Callable[[Exception], None],
    ) -> None:
        self.worker = worker
        self.message_bytes = 0
        self._trigger, self._delivered_s = trigger, delivered_s
        self._on_messages, self._on_error = on_messages, on_error
        self._waiting: tuple[PushedFrame, Sequence[Detection] | None] | None = None

    def push(self, capture: PushedFrame, detections: Sequence[Detection] | None = None) -> None:
        self._waiting = capture, detections
        self._start()

    def _start(self) -> None:
        if self._waiting and not self.worker.is_busy:
            job, self._waiting = partial(self._observe, *self._waiting, self._delivered_s()), None
            self.worker.start(job, self._on_error)

    def _observe(
        self, capture: PushedFrame, detections: Sequence[Detection] | None, delivered_s: float
    ) -> Callable[[], None]:
        messages = self._trigger.observe(capture.image, capture.time_s, detections, delivered_s)
        self.message_bytes += sum(map(len, messages))

        def finish() -> None:
            self._on_messages(messages)
            self._start()

        return finish
