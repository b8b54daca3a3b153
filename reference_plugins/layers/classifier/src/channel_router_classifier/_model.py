"""The model. Only this module imports torch and transformers, and everything in it blocks."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import torch  # type: ignore[import-not-found, unused-ignore]
import transformers  # type: ignore[import-not-found, unused-ignore]

from channel_sdk import FatalError

#: Tokens in a window at most. Models that take more were rarely trained on more, and cost its square.
MAX_WINDOW_TOKENS = 512

Window: TypeAlias = Mapping[str, list[int]]


class Model:
    def __init__(self, source: str, attack_labels: Sequence[str]) -> None:
        try:
            # Neither a repository's own code nor pickled weights, which could run some.
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                source, trust_remote_code=False, split_special_tokens=True
            )
            self._network, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
                source, trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            raise FatalError(f"the model {source} could not be loaded: {error}") from None
        if loading["missing_keys"]:
            raise FatalError(f"{source} is not a trained text classifier: its verdicts would be random")
        if not self._tokenizer.is_fast:
            raise FatalError(f"{source} has no fast tokenizer, which windows over a long text need")

        labels: Mapping[int, str] = self._network.config.id2label
        wanted = {label.casefold() for label in attack_labels}
        self._attacks = [index for index, label in labels.items() if label.casefold() in wanted]
        if not 0 < len(self._attacks) < len(labels):
            names = ", ".join(labels.values())
            raise FatalError(f"attack_labels must name some, but not all, of the model's labels: {names}")
        self._window_tokens = min(
            MAX_WINDOW_TOKENS,
            self._tokenizer.model_max_length,
            getattr(self._network.config, "max_position_embeddings", MAX_WINDOW_TOKENS),
        )

    def windows(self, text: str) -> list[Window]:
        """Return windows that cover all of the text, each sharing a quarter with the one before."""
        encoded = self._tokenizer(
            text,
            truncation=True,
            max_length=self._window_tokens,
            stride=self._window_tokens // 4,
            return_overflowing_tokens=True,
        )
        names = [name for name in self._tokenizer.model_input_names if name in encoded]
        return [{name: encoded[name][n] for name in names} for n in range(len(encoded["input_ids"]))]

    def score(self, window: Window) -> float:
        """Return the probability that the window is an attack."""
        with torch.inference_mode():
            logits = self._network(**{name: torch.tensor([ids]) for name, ids in window.items()}).logits[0]
        if self._network.config.problem_type == "multi_label_classification":
            return float(logits.sigmoid()[self._attacks].max())
        return float(logits.softmax(-1)[self._attacks].sum())
