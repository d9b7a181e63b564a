# Written by `make stub` from the operators' signatures.
# mypy: disable-error-code="override, overload-cannot-match"
# ruff: noqa
# fmt: off
from collections.abc import Sequence
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias, overload

import numpy as np

from kgen import Op, Tensor, Value

_Array: TypeAlias = Any
_Bool: TypeAlias = int | np.bool_
_Float: TypeAlias = SupportsFloat | Tensor | Value
_Int: TypeAlias = SupportsIndex

class _adaptive_avg_pool1d(Op):
    @overload
    def __call__(self, x: _Array, output_size: _Int | Sequence[_Int | None], layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, output_size: _Int | Sequence[_Int | None], layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
adaptive_avg_pool1d: _adaptive_avg_pool1d

class _adaptive_avg_pool2d(Op):
    @overload
    def __call__(self, x: _Array, output_size: _Int | Sequence[_Int | None], layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, output_size: _Int | Sequence[_Int | None], layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
adaptive_avg_pool2d: _adaptive_avg_pool2d

class _adaptive_avg_pool3d(Op):
    @overload
    def __call__(self, x: _Array, output_size: _Int | Sequence[_Int | None], layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, output_size: _Int | Sequence[_Int | None], layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
adaptive_avg_pool3d: _adaptive_avg_pool3d

class _adaptive_max_pool1d(Op):
    @overload
    def __call__(self, x: _Array, output_size: _Int | Sequence[_Int | None], return_indices: _Bool = False, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, output_size: _Int | Sequence[_Int | None], return_indices: _Bool = False, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
adaptive_max_pool1d: _adaptive_max_pool1d

class _adaptive_max_pool2d(Op):
    @overload
    def __call__(self, x: _Array, output_size: _Int | Sequence[_Int | None], return_indices: _Bool = False, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, output_size: _Int | Sequence[_Int | None], return_indices: _Bool = False, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
adaptive_max_pool2d: _adaptive_max_pool2d

class _adaptive_max_pool3d(Op):
    @overload
    def __call__(self, x: _Array, output_size: _Int | Sequence[_Int | None], return_indices: _Bool = False, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, output_size: _Int | Sequence[_Int | None], return_indices: _Bool = False, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
adaptive_max_pool3d: _adaptive_max_pool3d

class _argmax(Op):
    def __call__(self, x: _Array, axis: _Int | None = None, keepdims: _Bool = False, select_last_index: _Bool = False, *, out: _Array = None) -> Any: ...
argmax: _argmax

class _argmin(Op):
    def __call__(self, x: _Array, axis: _Int | None = None, keepdims: _Bool = False, select_last_index: _Bool = False, *, out: _Array = None) -> Any: ...
argmin: _argmin

class _avg_pool(Op):
    def __call__(self, x: _Array, kernel_size: _Int | Sequence[_Int], stride: _Int | Sequence[_Int] | None = None, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, ceil_mode: _Bool = False, count_include_pad: _Bool = True, dilation: _Int | Sequence[_Int] = 1, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
avg_pool: _avg_pool

class _avg_pool2d(Op):
    @overload
    def __call__(self, x: _Array, kernel_size: _Int | Sequence[_Int], stride: _Int | Sequence[_Int] | None = None, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, ceil_mode: _Bool = False, count_include_pad: _Bool = True, divisor_override: _Int | None = None, layout: str = 'NCHW', *, dilation: _Int | Sequence[_Int] = 1, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, kernel_size: _Int | Sequence[_Int], stride: _Int | Sequence[_Int] | None = None, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, ceil_mode: _Bool = False, count_include_pad: _Bool = True, divisor_override: _Int | None = None, layout: str = 'NCHW', *, dilation: _Int | Sequence[_Int] = 1, out: _Array = None) -> Any: ...
avg_pool2d: _avg_pool2d

class _batch_norm(Op):
    @overload
    def __call__(self, x: _Array, running_mean: _Array | None, running_var: _Array | None, weight: _Array | None = None, bias: _Array | None = None, training: _Bool = False, momentum: _Float = 0.1, eps: _Float = 1e-05, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, running_mean: _Array | None, running_var: _Array | None, weight: _Array | None = None, bias: _Array | None = None, training: _Bool = False, momentum: _Float = 0.1, eps: _Float = 1e-05, *, out: _Array = None) -> Any: ...
batch_norm: _batch_norm

class _batch_to_space(Op):
    def __call__(self, x: _Array, block_size: _Int | Sequence[_Int], crops: _Int | Sequence[_Int | Sequence[_Int]] = 0, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
batch_to_space: _batch_to_space

class _broadcast_to(Op):
    def __call__(self, x: _Array, shape: _Int | Sequence[_Int], *, out: _Array = None) -> Any: ...
broadcast_to: _broadcast_to

class _cast(Op):
    def __call__(self, x: _Array, dtype: Any, saturate: _Bool = False, *, out: _Array = None) -> Any: ...
cast: _cast

class _center_crop(Op):
    def __call__(self, x: _Array, size: _Int | Sequence[_Int], layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
center_crop: _center_crop

class _channel_shuffle(Op):
    @overload
    def __call__(self, x: _Array, groups: _Int, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, groups: _Int, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
channel_shuffle: _channel_shuffle

class _clip(Op):
    def __call__(self, x: _Array, min: _Float | None = None, max: _Float | None = None, *, out: _Array = None) -> Any: ...
clip: _clip

class _col2im(Op):
    def __call__(self, x: _Array, size: _Int | Sequence[_Int], groups: _Int = 1, *, out: _Array = None) -> Any: ...
col2im: _col2im

class _concat(Op):
    def __call__(self, tensors: Sequence[_Array], axis: _Int | None = 0, *, out: _Array = None) -> Any: ...
concat: _concat

class _concatenate(Op):
    def __call__(self, tensors: Sequence[_Array], axis: _Int | None = 0, *, out: _Array = None) -> Any: ...
concatenate: _concatenate

class _crop(Op):
    def __call__(self, x: _Array, top: _Int, left: _Int, height: _Int, width: _Int, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
crop: _crop

class _cummax(Op):
    @overload
    def __call__(self, x: _Array, axis: _Int | None = None, *, exclusive: _Bool = False, reverse: _Bool = False, dim: _Int | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, axis: _Int | None = None, *, exclusive: _Bool = False, reverse: _Bool = False, dim: _Int | None = None, out: _Array = None) -> Any: ...
cummax: _cummax

class _cummin(Op):
    @overload
    def __call__(self, x: _Array, axis: _Int | None = None, *, exclusive: _Bool = False, reverse: _Bool = False, dim: _Int | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, axis: _Int | None = None, *, exclusive: _Bool = False, reverse: _Bool = False, dim: _Int | None = None, out: _Array = None) -> Any: ...
cummin: _cummin

class _cumprod(Op):
    @overload
    def __call__(self, x: _Array, axis: _Int | None = None, dtype: Any = None, *, exclusive: _Bool = False, reverse: _Bool = False, dim: _Int | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, axis: _Int | None = None, dtype: Any = None, *, exclusive: _Bool = False, reverse: _Bool = False, dim: _Int | None = None, out: _Array = None) -> Any: ...
cumprod: _cumprod

class _cumsum(Op):
    @overload
    def __call__(self, x: _Array, axis: _Int | None = None, dtype: Any = None, *, exclusive: _Bool = False, reverse: _Bool = False, dim: _Int | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, axis: _Int | None = None, dtype: Any = None, *, exclusive: _Bool = False, reverse: _Bool = False, dim: _Int | None = None, out: _Array = None) -> Any: ...
cumsum: _cumsum

class _depth_concat(Op):
    def __call__(self, tensors: Sequence[_Array], layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
depth_concat: _depth_concat

class _depth_to_space(Op):
    def __call__(self, x: _Array, block_size: _Int, mode: str = 'DCR', layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
depth_to_space: _depth_to_space

class _dequantize(Op):
    def __call__(self, q: _Array, scale: _Array | _Float, zero_point: _Array | _Int = 0, dtype: Any = None, axis: _Int = 1, block_size: _Int | None = None, *, out: _Array = None) -> Any: ...
dequantize: _dequantize

class _dequantize_accumulator(Op):
    def __call__(self, acc: _Array, row_scale: _Array | _Float, column_scale: _Array | _Float = 1, dtype: Any = 'float32', *, out: _Array = None) -> Any: ...
dequantize_accumulator: _dequantize_accumulator

class _dequantize_symmetric(Op):
    def __call__(self, q: _Array, scale: _Array | _Float, *, out: _Array = None) -> Any: ...
dequantize_symmetric: _dequantize_symmetric

class _elu(Op):
    @overload
    def __call__(self, x: _Array, alpha: _Float = 1.0, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, alpha: _Float = 1.0, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
elu: _elu

class _embedding(Op):
    @overload
    def __call__(self, indices: _Array | _Int, weight: _Array, padding_idx: _Int | None = None, max_norm: _Float | None = None, norm_type: _Float = 2.0, scale_grad_by_freq: _Bool = False, sparse: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array | _Int, weight: _Array, padding_idx: _Int | None = None, max_norm: _Float | None = None, norm_type: _Float = 2.0, scale_grad_by_freq: _Bool = False, sparse: _Bool = False, *, out: _Array = None) -> Any: ...
embedding: _embedding

class _expand_dims(Op):
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int], *, out: _Array = None) -> Any: ...
expand_dims: _expand_dims

class _fill_border(Op):
    def __call__(self, x: _Array, border: _Int | Sequence[_Int], mode: str = 'constant', value: _Float = 0, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
fill_border: _fill_border

class _flip(Op):
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = None, *, out: _Array = None) -> Any: ...
flip: _flip

class _fold(Op):
    @overload
    def __call__(self, x: _Array, output_size: _Int | Sequence[_Int], kernel_size: _Int | Sequence[_Int], dilation: _Int | Sequence[_Int] = 1, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, stride: _Int | Sequence[_Int] = 1, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, output_size: _Int | Sequence[_Int], kernel_size: _Int | Sequence[_Int], dilation: _Int | Sequence[_Int] = 1, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, stride: _Int | Sequence[_Int] = 1, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
fold: _fold

class _from_blocked(Op):
    def __call__(self, x: _Array, channels: _Int | None = None, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
from_blocked: _from_blocked

class _from_fixed(Op):
    def __call__(self, q: _Array, frac_bits: _Int, *, out: _Array = None) -> Any: ...
from_fixed: _from_fixed

class _gather(Op):
    @overload
    def __call__(self, x: _Array, indices: _Array | _Int, axis: _Int = 0, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, dim: _Int, index: _Array, *, sparse_grad: _Bool = False, out: _Array = None) -> Any: ...
gather: _gather

class _gelu(Op):
    @overload
    def __call__(self, x: _Array, approximate: str = 'none', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, approximate: str = 'none', *, out: _Array = None) -> Any: ...
gelu: _gelu

class _grid_sample(Op):
    @overload
    def __call__(self, x: _Array, grid: _Array, mode: str = 'bilinear', padding_mode: str = 'zeros', align_corners: _Bool | None = None, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, grid: _Array, mode: str = 'bilinear', padding_mode: str = 'zeros', align_corners: _Bool | None = None, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
grid_sample: _grid_sample

class _group_norm(Op):
    @overload
    def __call__(self, x: _Array, num_groups: _Int, weight: _Array | None = None, bias: _Array | None = None, eps: _Float = 1e-05, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, num_groups: _Int, weight: _Array | None = None, bias: _Array | None = None, eps: _Float = 1e-05, *, out: _Array = None) -> Any: ...
group_norm: _group_norm

class _hardsigmoid(Op):
    @overload
    def __call__(self, x: _Array, alpha: _Float = 0.16666666666666666, beta: _Float = 0.5, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, alpha: _Float = 0.16666666666666666, beta: _Float = 0.5, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
hardsigmoid: _hardsigmoid

class _hardswish(Op):
    @overload
    def __call__(self, x: _Array, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
hardswish: _hardswish

class _im2col(Op):
    def __call__(self, x: _Array, kernel: _Int | Sequence[_Int], stride: _Int | Sequence[_Int] = 1, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, dilation: _Int | Sequence[_Int] = 1, layout: str = 'NCHW', bias: _Bool = False, *, out: _Array = None) -> Any: ...
im2col: _im2col

class _integral_image(Op):
    def __call__(self, x: _Array, dtype: Any = None, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
integral_image: _integral_image

class _interpolate(Op):
    @overload
    def __call__(self, x: _Array, size: _Int | Sequence[_Int] | None = None, scale_factor: _Float | Sequence[_Float] | None = None, mode: str = 'nearest', align_corners: _Bool | None = None, recompute_scale_factor: _Bool | None = None, antialias: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, size: _Int | Sequence[_Int] | None = None, scale_factor: _Float | Sequence[_Float] | None = None, mode: str = 'nearest', align_corners: _Bool | None = None, recompute_scale_factor: _Bool | None = None, antialias: _Bool = False, *, out: _Array = None) -> Any: ...
interpolate: _interpolate

class _layer_norm(Op):
    @overload
    def __call__(self, x: _Array, normalized_shape: _Int | Sequence[_Int], weight: _Array | None = None, bias: _Array | None = None, eps: _Float = 1e-05, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, normalized_shape: _Int | Sequence[_Int], weight: _Array | None = None, bias: _Array | None = None, eps: _Float = 1e-05, *, out: _Array = None) -> Any: ...
layer_norm: _layer_norm

class _leaky_relu(Op):
    @overload
    def __call__(self, x: _Array, negative_slope: _Float = 0.01, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, negative_slope: _Float = 0.01, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
leaky_relu: _leaky_relu

class _log_softmax(Op):
    @overload
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = -1, dtype: Any = None, *, dim: _Int | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, axis: _Int | Sequence[_Int] | None = -1, dtype: Any = None, *, dim: _Int | None = None, out: _Array = None) -> Any: ...
log_softmax: _log_softmax

class _logsumexp(Op):
    @overload
    def __call__(self, x: _Array, dim: _Int | Sequence[_Int] | None = None, keepdim: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = None, *, keepdims: _Bool = False, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, dim: _Int | Sequence[_Int] | None = None, keepdim: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, axis: _Int | Sequence[_Int] | None = None, *, keepdims: _Bool = False, out: _Array = None) -> Any: ...
logsumexp: _logsumexp

class _matrix_transpose(Op):
    def __call__(self, x: _Array, *, out: _Array = None) -> Any: ...
matrix_transpose: _matrix_transpose

class _max(Op):
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = None, keepdims: _Bool = False, initial: _Float | None = None, *, out: _Array = None) -> Any: ...
max: _max

class _max_pool(Op):
    def __call__(self, x: _Array, kernel_size: _Int | Sequence[_Int], stride: _Int | Sequence[_Int] | None = None, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, dilation: _Int | Sequence[_Int] = 1, ceil_mode: _Bool = False, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
max_pool: _max_pool

class _max_pool2d(Op):
    @overload
    def __call__(self, x: _Array, kernel_size: _Int | Sequence[_Int], stride: _Int | Sequence[_Int] | None = None, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, dilation: _Int | Sequence[_Int] = 1, ceil_mode: _Bool = False, return_indices: _Bool = False, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, kernel_size: _Int | Sequence[_Int], stride: _Int | Sequence[_Int] | None = None, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, dilation: _Int | Sequence[_Int] = 1, ceil_mode: _Bool = False, return_indices: _Bool = False, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
max_pool2d: _max_pool2d

class _mean(Op):
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = None, dtype: Any = None, keepdims: _Bool = False, *, out: _Array = None) -> Any: ...
mean: _mean

class _min(Op):
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = None, keepdims: _Bool = False, initial: _Float | None = None, *, out: _Array = None) -> Any: ...
min: _min

class _mish(Op):
    @overload
    def __call__(self, x: _Array, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
mish: _mish

class _moveaxis(Op):
    def __call__(self, x: _Array, source: _Int | Sequence[_Int], destination: _Int | Sequence[_Int], *, out: _Array = None) -> Any: ...
moveaxis: _moveaxis

class _normalize(Op):
    def __call__(self, x: _Array, mean: _Array | _Float | Sequence[_Float], std: _Array | _Float | Sequence[_Float], layout: str = 'NCHW', dtype: Any = None, *, out: _Array = None) -> Any: ...
normalize: _normalize

class _nv12_to_rgb(Op):
    def __call__(self, y: _Array, uv: _Array | None = None, standard: str = 'bt601', full_range: _Bool = False, layout: str = 'NHWC', *, out: _Array = None) -> Any: ...
nv12_to_rgb: _nv12_to_rgb

class _one_hot(Op):
    @overload
    def __call__(self, indices: _Array | _Int, num_classes: _Int = -1, axis: _Int = -1, dtype: Any = 'int64', on_value: _Float = 1, off_value: _Float = 0, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, tensor: _Array | _Int, num_classes: _Int = -1, axis: _Int = -1, dtype: Any = 'int64', on_value: _Float = 1, off_value: _Float = 0, *, out: _Array = None) -> Any: ...
one_hot: _one_hot

class _pack_int4(Op):
    def __call__(self, x: _Array, axis: _Int = -1, *, out: _Array = None) -> Any: ...
pack_int4: _pack_int4

class _pad(Op):
    def __call__(self, x: _Array, pad_width: _Int | Sequence[_Int | Sequence[_Int]], mode: str = 'constant', value: _Float = 0, *, out: _Array = None) -> Any: ...
pad: _pad

class _pixel_shuffle(Op):
    @overload
    def __call__(self, x: _Array, upscale_factor: _Int, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, upscale_factor: _Int, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
pixel_shuffle: _pixel_shuffle

class _pixel_unshuffle(Op):
    @overload
    def __call__(self, x: _Array, downscale_factor: _Int, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, downscale_factor: _Int, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
pixel_unshuffle: _pixel_unshuffle

class _prelu(Op):
    @overload
    def __call__(self, x: _Array, weight: _Array, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, weight: _Array, *, out: _Array = None) -> Any: ...
prelu: _prelu

class _prod(Op):
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = None, dtype: Any = None, keepdims: _Bool = False, *, out: _Array = None) -> Any: ...
prod: _prod

class _quantize(Op):
    def __call__(self, x: _Array, scale: _Array | _Float, zero_point: _Array | _Int = 0, dtype: Any = None, axis: _Int = 1, block_size: _Int | None = None, *, out: _Array = None) -> Any: ...
quantize: _quantize

class _quantize_dynamic(Op):
    def __call__(self, x: _Array, *, out: _Array = None) -> Any: ...
quantize_dynamic: _quantize_dynamic

class _quantize_symmetric(Op):
    def __call__(self, x: _Array, scale: _Array | _Float, *, out: _Array = None) -> Any: ...
quantize_symmetric: _quantize_symmetric

class _relu(Op):
    @overload
    def __call__(self, x: _Array, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
relu: _relu

class _relu6(Op):
    @overload
    def __call__(self, x: _Array, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
relu6: _relu6

class _repeat(Op):
    def __call__(self, x: _Array, repeats: _Int | Sequence[_Int], axis: _Int | None = None, *, out: _Array = None) -> Any: ...
repeat: _repeat

class _requantize(Op):
    def __call__(self, q: _Array, scale: _Array | _Float, zero_point: _Array | _Int, new_scale: _Array | _Float, new_zero_point: _Array | _Int = 0, dtype: Any = None, axis: _Int = 1, *, out: _Array = None) -> Any: ...
requantize: _requantize

class _reshape(Op):
    def __call__(self, x: _Array, shape: _Int | Sequence[_Int], *, out: _Array = None) -> Any: ...
reshape: _reshape

class _resize(Op):
    def __call__(self, x: _Array, size: _Int | Sequence[_Int] | None = None, scale_factor: _Float | Sequence[_Float] | None = None, mode: str = 'nearest', coordinate_transformation_mode: str = 'half_pixel', nearest_mode: str = 'round_prefer_floor', layout: str = 'NCHW', *, antialias: _Bool = False, cubic_coeff_a: _Float | None = None, exclude_outside: _Bool | None = None, out: _Array = None) -> Any: ...
resize: _resize

class _rms_norm(Op):
    @overload
    def __call__(self, x: _Array, normalized_shape: _Int | Sequence[_Int], weight: _Array | None = None, eps: _Float | None = None, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, normalized_shape: _Int | Sequence[_Int], weight: _Array | None = None, eps: _Float | None = None, *, out: _Array = None) -> Any: ...
rms_norm: _rms_norm

class _roll(Op):
    def __call__(self, x: _Array, shift: _Int | Sequence[_Int], axis: _Int | Sequence[_Int] | None = None, *, out: _Array = None) -> Any: ...
roll: _roll

class _rot90(Op):
    def __call__(self, x: _Array, k: _Int = 1, axes: _Int | Sequence[_Int] = (0, 1), *, out: _Array = None) -> Any: ...
rot90: _rot90

class _scatter_add(Op):
    @overload
    def __call__(self, x: _Array, indices: _Array, updates: _Array, axis: _Int = 0, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, dim: _Int, index: _Array, src: _Array, *, out: _Array = None) -> Any: ...
scatter_add: _scatter_add

class _scatter_nd(Op):
    def __call__(self, x: _Array, indices: _Array, updates: _Array, reduction: str = 'none', *, out: _Array = None) -> Any: ...
scatter_nd: _scatter_nd

class _sigmoid(Op):
    @overload
    def __call__(self, x: _Array, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, *, out: _Array = None) -> Any: ...
sigmoid: _sigmoid

class _silu(Op):
    @overload
    def __call__(self, x: _Array, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, inplace: _Bool = False, *, out: _Array = None) -> Any: ...
silu: _silu

class _slice(Op):
    def __call__(self, x: _Array, starts: _Int | Sequence[_Int | None] | None, ends: _Int | Sequence[_Int | None] | None, axes: _Int | Sequence[_Int] | None = None, steps: _Int | Sequence[_Int] = 1, *, out: _Array = None) -> Any: ...
slice: _slice

class _softmax(Op):
    @overload
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = -1, dtype: Any = None, *, dim: _Int | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, axis: _Int | Sequence[_Int] | None = -1, dtype: Any = None, *, dim: _Int | None = None, out: _Array = None) -> Any: ...
softmax: _softmax

class _softplus(Op):
    @overload
    def __call__(self, x: _Array, beta: _Float = 1, threshold: _Float = 20, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, beta: _Float = 1, threshold: _Float = 20, *, out: _Array = None) -> Any: ...
softplus: _softplus

class _space_to_batch(Op):
    def __call__(self, x: _Array, block_size: _Int | Sequence[_Int], padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
space_to_batch: _space_to_batch

class _space_to_depth(Op):
    def __call__(self, x: _Array, block_size: _Int, mode: str = 'DCR', layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
space_to_depth: _space_to_depth

class _split(Op):
    def __call__(self, x: _Array, indices_or_sections: _Int | Sequence[_Int], axis: _Int = 0, *, out: _Array = None) -> Any: ...
split: _split

class _squeeze(Op):
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = None, *, out: _Array = None) -> Any: ...
squeeze: _squeeze

class _stack(Op):
    def __call__(self, tensors: Sequence[_Array], axis: _Int = 0, *, out: _Array = None) -> Any: ...
stack: _stack

class _std(Op):
    @overload
    def __call__(self, x: _Array, dim: _Int | Sequence[_Int] | None = None, unbiased: _Bool | None = None, keepdim: _Bool = False, *, correction: _Float | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = None, dtype: Any = None, *, ddof: _Float = 0, keepdims: _Bool = False, correction: _Float | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, dim: _Int | Sequence[_Int] | None = None, unbiased: _Bool | None = None, keepdim: _Bool = False, *, correction: _Float | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, axis: _Int | Sequence[_Int] | None = None, dtype: Any = None, *, ddof: _Float = 0, keepdims: _Bool = False, correction: _Float | None = None, out: _Array = None) -> Any: ...
std: _std

class _sum(Op):
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = None, dtype: Any = None, keepdims: _Bool = False, *, out: _Array = None) -> Any: ...
sum: _sum

class _swap_channels(Op):
    def __call__(self, x: _Array, order: _Int | Sequence[_Int] | None = None, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
swap_channels: _swap_channels

class _swapaxes(Op):
    def __call__(self, x: _Array, axis1: _Int, axis2: _Int, *, out: _Array = None) -> Any: ...
swapaxes: _swapaxes

class _symmetric_scale(Op):
    def __call__(self, x: _Array, *, out: _Array = None) -> Any: ...
symmetric_scale: _symmetric_scale

class _take(Op):
    def __call__(self, x: _Array, indices: _Array | _Int, axis: _Int | None = None, *, out: _Array = None) -> Any: ...
take: _take

class _take_along_axis(Op):
    def __call__(self, x: _Array, indices: _Array, axis: _Int | None = -1, *, out: _Array = None) -> Any: ...
take_along_axis: _take_along_axis

class _tanh(Op):
    @overload
    def __call__(self, x: _Array, *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, *, out: _Array = None) -> Any: ...
tanh: _tanh

class _tile(Op):
    def __call__(self, x: _Array, reps: _Int | Sequence[_Int], *, out: _Array = None) -> Any: ...
tile: _tile

class _to_blocked(Op):
    def __call__(self, x: _Array, block_size: _Int = 8, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
to_blocked: _to_blocked

class _to_fixed(Op):
    def __call__(self, x: _Array, frac_bits: _Int, dtype: Any, *, out: _Array = None) -> Any: ...
to_fixed: _to_fixed

class _transpose(Op):
    def __call__(self, x: _Array, axes: _Int | Sequence[_Int] | None = None, *, out: _Array = None) -> Any: ...
transpose: _transpose

class _unfold(Op):
    @overload
    def __call__(self, x: _Array, kernel_size: _Int | Sequence[_Int], dilation: _Int | Sequence[_Int] = 1, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, stride: _Int | Sequence[_Int] = 1, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, kernel_size: _Int | Sequence[_Int], dilation: _Int | Sequence[_Int] = 1, padding: _Int | Sequence[_Int | Sequence[_Int]] = 0, stride: _Int | Sequence[_Int] = 1, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
unfold: _unfold

class _unpack_int4(Op):
    def __call__(self, x: _Array, dtype: Any = 'int8', count: _Int | None = None, axis: _Int = -1, *, out: _Array = None) -> Any: ...
unpack_int4: _unpack_int4

class _upsample(Op):
    def __call__(self, x: _Array, factor: _Int | Sequence[_Int] = 2, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
upsample: _upsample

class _upsample_zeros(Op):
    def __call__(self, x: _Array, factor: _Int | Sequence[_Int] = 2, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
upsample_zeros: _upsample_zeros

class _var(Op):
    @overload
    def __call__(self, x: _Array, dim: _Int | Sequence[_Int] | None = None, unbiased: _Bool | None = None, keepdim: _Bool = False, *, correction: _Float | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, x: _Array, axis: _Int | Sequence[_Int] | None = None, dtype: Any = None, *, ddof: _Float = 0, keepdims: _Bool = False, correction: _Float | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, dim: _Int | Sequence[_Int] | None = None, unbiased: _Bool | None = None, keepdim: _Bool = False, *, correction: _Float | None = None, out: _Array = None) -> Any: ...
    @overload
    def __call__(self, input: _Array, axis: _Int | Sequence[_Int] | None = None, dtype: Any = None, *, ddof: _Float = 0, keepdims: _Bool = False, correction: _Float | None = None, out: _Array = None) -> Any: ...
var: _var

class _warp_affine(Op):
    def __call__(self, x: _Array, matrix: _Array, size: _Int | Sequence[_Int] | None = None, mode: str = 'bilinear', padding_mode: str = 'zeros', value: _Array | _Float | Sequence[_Float] = 0, inverse: _Bool = False, layout: str = 'NCHW', *, out: _Array = None) -> Any: ...
warp_affine: _warp_affine

__all__ = ['adaptive_avg_pool1d', 'adaptive_avg_pool2d', 'adaptive_avg_pool3d', 'adaptive_max_pool1d', 'adaptive_max_pool2d', 'adaptive_max_pool3d', 'argmax', 'argmin', 'avg_pool', 'avg_pool2d', 'batch_norm', 'batch_to_space', 'broadcast_to', 'cast', 'center_crop', 'channel_shuffle', 'clip', 'col2im', 'concat', 'concatenate', 'crop', 'cummax', 'cummin', 'cumprod', 'cumsum', 'depth_concat', 'depth_to_space', 'dequantize', 'dequantize_accumulator', 'dequantize_symmetric', 'elu', 'embedding', 'expand_dims', 'fill_border', 'flip', 'fold', 'from_blocked', 'from_fixed', 'gather', 'gelu', 'grid_sample', 'group_norm', 'hardsigmoid', 'hardswish', 'im2col', 'integral_image', 'interpolate', 'layer_norm', 'leaky_relu', 'log_softmax', 'logsumexp', 'matrix_transpose', 'max', 'max_pool', 'max_pool2d', 'mean', 'min', 'mish', 'moveaxis', 'normalize', 'nv12_to_rgb', 'one_hot', 'pack_int4', 'pad', 'pixel_shuffle', 'pixel_unshuffle', 'prelu', 'prod', 'quantize', 'quantize_dynamic', 'quantize_symmetric', 'relu', 'relu6', 'repeat', 'requantize', 'reshape', 'resize', 'rms_norm', 'roll', 'rot90', 'scatter_add', 'scatter_nd', 'sigmoid', 'silu', 'slice', 'softmax', 'softplus', 'space_to_batch', 'space_to_depth', 'split', 'squeeze', 'stack', 'std', 'sum', 'swap_channels', 'swapaxes', 'symmetric_scale', 'take', 'take_along_axis', 'tanh', 'tile', 'to_blocked', 'to_fixed', 'transpose', 'unfold', 'unpack_int4', 'upsample', 'upsample_zeros', 'var', 'warp_affine']
