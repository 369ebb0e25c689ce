"""Scaled dot-product attention (Eq. 7) that never holds a batch of L x L weights.

Shapes: B images, h heads, L tokens, e the width of q and k, d <= e the width of v.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from .dropout import keep_mask


def attend(q: Tensor, k: Tensor, v: Tensor, keys: Tensor | None, rate: float, padded: bool = False) -> Tensor:
    """Attend over the `keys` (B,L) of q, k (B,h,L,e) and v (B,h,L,d), dropping weights at `rate`.

    With `padded`, each image's keys come first and the queries past them may be skipped.
    """
    width = v.shape[-1]
    if rate > 0 and q.device.type == "cpu" and not torch.compiler.is_compiling():
        return _DropoutAttention.apply(q, k, v, keys, rate, padded)
    if q.shape[-1] > width and not torch.compiler.is_exporting():
        v = F.pad(v, (0, q.shape[-1] - width))  # The flash kernels need one width for q, k and v.
    mask = None if keys is None else keys[:, None, None]
    with any_length() if padded and q.is_cuda else nullcontext():
        return F.scaled_dot_product_attention(q, k, v, mask, rate, scale=width**-0.5)[..., :width]


def any_length() -> AbstractContextManager:
    """For attention whose length varies. On an H100, torch would choose cuDNN, which builds a plan for each length."""
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


class _DropoutAttention(torch.autograd.Function):
    """torch's fused CPU kernel has no dropout, and its fallback stores three float32 L x L tensors a head.

    This takes one image at a time, so the weights stay in the cache and padding costs nothing. It stores
    only the dropout mask, and computes the weights again on the way back.
    """

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, keys: Tensor | None, rate: float, padded: bool) -> Tensor:
        batch, _, length, width = v.shape
        ctx.lengths = keys.sum(1).tolist() if keys is not None and padded else [length] * batch
        ctx.hidden = ~keys if keys is not None and not padded else [None] * batch
        ctx.rate = rate
        q, out, masks = q * width**-0.5, torch.zeros_like(v), []
        for i, n in enumerate(ctx.lengths):
            weights = _weights(q[i, :, :n], k[i, :, :n], ctx.hidden[i])
            masks.append(keep_mask(weights.shape, rate).view(torch.uint8))
            out[i, :, :n] = weights.mul_(masks[-1]) @ v[i, :, :n]
        ctx.save_for_backward(q, k, v, out.div_(1 - rate), *masks)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, out, *masks = ctx.saved_tensors
        grad_q, grad_k, grad_v = map(torch.zeros_like, (q, k, v))
        expected = (grad * out).sum(-1, keepdim=True)  # softmax's sum of weight x gradient over the keys
        grad = grad / (1 - ctx.rate)
        for i, n in enumerate(ctx.lengths):
            weights = _weights(q[i, :, :n], k[i, :, :n], ctx.hidden[i])
            kept = weights * masks[i]
            grad_v[i, :, :n] = kept.mT @ grad[i, :, :n]
            logits = (grad[i, :, :n] @ v[i, :, :n].mT).mul_(kept).addcmul_(weights, expected[i, :, :n], value=-1)
            grad_q[i, :, :n] = logits @ k[i, :, :n]
            grad_k[i, :, :n] = logits.mT @ q[i, :, :n]
        return grad_q.mul_(v.shape[-1] ** -0.5), grad_k, grad_v, None, None, None


def _weights(q: Tensor, k: Tensor, hidden: Tensor | None) -> Tensor:
    logits = q @ k.mT
    return (logits if hidden is None else logits.masked_fill_(hidden, -torch.inf)).softmax(-1)
