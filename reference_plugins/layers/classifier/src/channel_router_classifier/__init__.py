"""A `prompt_guardian` that runs a text-classification model in this process."""

__version__ = "0.2.0"

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.to_thread
import attrs
from attrs.validators import gt, le, min_len

from channel_sdk import ChannelMessage, FatalError, LayerManifest, Source, Verdict, hookimpl
from channel_sdk.screening import DEFLECTION, Screen

if TYPE_CHECKING:
    from channel_router_classifier._model import Model

DEFAULT_MODEL = "meta-llama/Llama-Prompt-Guard-2-86M"


@attrs.frozen
class Config:
    model: str = attrs.field(default=DEFAULT_MODEL, validator=min_len(1))
    folder: Path | None = attrs.field(default=None)
    attack_labels: tuple[str, ...] = attrs.field(
        default=("MALICIOUS", "INJECTION", "JAILBREAK", "LABEL_1"), validator=min_len(1)
    )
    threshold: float = attrs.field(default=0.5, validator=[gt(0), le(1)])
    budget: int = attrs.field(default=240, validator=gt(0))
    deflection: str = DEFLECTION

    @folder.validator
    def _check_folder(self, _field: object, folder: Path | None) -> None:
        if folder and self.model != DEFAULT_MODEL:
            raise ValueError("give either model or folder")


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config) -> "Classifier":
    return Classifier(config)


class Classifier:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._screen = Screen(self._is_attack, config.budget, config.deflection)
        self._model: Model | None = None
        # One run already uses every core, and a tokenizer cannot be shared between threads.
        self._one_at_a_time = anyio.CapacityLimiter(1)

    @hookimpl
    async def start(self) -> None:
        self._model = await anyio.to_thread.run_sync(self._load, abandon_on_cancel=True)

    @hookimpl
    async def review(
        self,
        message: ChannelMessage,
        context: Sequence[ChannelMessage],
        will_trigger: bool,
        source: Source = "message",
    ) -> Verdict:
        return await self._screen.review(message, context, will_trigger, source)

    async def _is_attack(self, text: str) -> bool:
        assert self._model, "`start` runs first"
        for window in await anyio.to_thread.run_sync(self._model.windows, text, limiter=self._one_at_a_time):
            # Between two windows other chats get their turn, and a time-out takes effect.
            score = await anyio.to_thread.run_sync(self._model.score, window, limiter=self._one_at_a_time)
            if not score < self._config.threshold:  # Written so that NaN stops the message.
                return True
        return False

    def _load(self) -> "Model":
        config = self._config
        if config.folder and not config.folder.is_dir():
            raise FatalError(f"the model's folder {config.folder} does not exist")
        try:
            from channel_router_classifier._model import Model
        except ModuleNotFoundError as error:
            raise FatalError(
                f"the classifier needs {error.name}: install torch for your hardware, and then transformers"
            ) from None
        return Model(str(config.folder or config.model), config.attack_labels)
