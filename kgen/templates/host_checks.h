/* The op's portable program, which comes last; NULL if it has only a fast variant for one shape. */
static inline const kgen_program_ *kgen_portable_(const kgen_op_ *op)
{
    const kgen_program_ *last = &op->programs[op->program_count - 1];
    return last->layouts ? NULL : last;
}

static inline int kgen_is_given_(int role) { return role != KGEN_CONSTANT_ && role != KGEN_TEMPORARY_; }

/* Checks what the formulas will read, and picks the variant for the types of the inputs. */
static inline kgen_status kgen_match_(kgen_call_ *call)
{
    const kgen_op_ *op = call->op;
    for (int slot = 0; slot < op->slot_count && op->slots[slot].role <= KGEN_INOUT_; ++slot) {
        const kgen_tensor *tensor = &call->tensors[slot];
        if (tensor->rank != op->slots[slot].rank)
            return kgen_say_(KGEN_BAD_SHAPE, op->slots[slot].name, "the tensor has the wrong number of axes");
        for (int axis = 0; axis < tensor->rank; ++axis)
            if (tensor->shape[axis] < 0 || tensor->shape[axis] > KGEN_LARGEST_)
                return kgen_say_(KGEN_BAD_SHAPE, op->slots[slot].name, "an extent must be from 0 to 2147483647");
    }
    for (call->variant = 0; call->variant < op->variant_count; ++call->variant) {
        int same = 1;
        for (int slot = 0; slot < op->slot_count && op->slots[slot].role <= KGEN_INOUT_; ++slot)
            same &= call->tensors[slot].type == op->slots[slot].types[call->variant];
        if (same)
            return kgen_ok_();
    }
    return kgen_say_(KGEN_BAD_TYPE, "", "the op was not exported for the types of these inputs");
}

static inline kgen_status kgen_check_quantization_(const kgen_call_ *call, int slot)
{
    const kgen_tensor *tensor = &call->tensors[slot];
    const char *name = call->op->slots[slot].name;
    const int like = call->op->slots[slot].quantized_as, bits = 8 * (int)kgen_type_size(tensor->type);
    const int is_signed = tensor->type % 2 == KGEN_INT8 % 2;
    const int64_t least = !is_signed ? 0 : bits > 32 ? INT32_MIN : -(INT64_C(1) << (bits - 1));
    const kgen_tensor *model = &call->tensors[like < 0 ? slot : like];
    if (like >= 0 && (tensor->scale != model->scale || tensor->zero_point != model->zero_point))
        return kgen_say_(KGEN_BAD_QUANTIZATION, name, "all tensors must have one finite scale and one zero point");
    if (tensor->scale == 0 && tensor->zero_point == 0)
        return kgen_ok_();
    if (like < 0)
        return kgen_say_(KGEN_BAD_QUANTIZATION, name, "the op does not just move elements, so it takes no scale");
    if (tensor->type < KGEN_INT8 || tensor->type > KGEN_UINT64)
        return kgen_say_(KGEN_BAD_QUANTIZATION, name, "a quantized tensor must hold integers");
    if (!(tensor->scale > 0 && tensor->scale - tensor->scale == 0))
        return kgen_say_(KGEN_BAD_QUANTIZATION, name, "the scale must be positive and finite");
    if (tensor->zero_point < least || (bits < 32 && tensor->zero_point >= least + (INT64_C(1) << bits)))
        return kgen_say_(KGEN_BAD_QUANTIZATION, name, "the zero point does not fit the type");
    if (!kgen_portable_(call->op) && call->op->pads && tensor->zero_point)
        return kgen_say_(KGEN_BAD_QUANTIZATION, name, "this kernel pads with 0, so the zero point must be 0");
    return kgen_ok_();
}

static inline int kgen_lacks_strides_(const kgen_tensor *tensor)
{
    int64_t any = tensor->has_strides;
    for (int axis = 0; axis < tensor->rank; ++axis)
        any |= tensor->strides[axis];
    return !any;
}

static inline int kgen_is_dense_(const kgen_tensor *tensor)
{
    int64_t dense = (int64_t)kgen_type_size(tensor->type);
    for (int axis = tensor->rank - 1; axis >= 0; dense *= tensor->shape[axis--])
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != dense)
            return 0;
    return 1;
}

static inline int64_t kgen_abs_(int64_t a) { return a < 0 ? -a : a; }

/* Whether two elements may share memory: some stride is shorter than what the axes with shorter ones span. */
static inline int kgen_overlaps_itself_(const kgen_tensor *tensor)
{
    for (int axis = 0; axis < tensor->rank; ++axis) {
        const int64_t stride = kgen_abs_(tensor->strides[axis]);
        int64_t inner = (int64_t)kgen_type_size(tensor->type);
        for (int other = 0; other < tensor->rank; ++other)
            if (other != axis && kgen_abs_(tensor->strides[other]) <= stride)
                inner += kgen_abs_(tensor->strides[other]) * (tensor->shape[other] - 1);
        if (tensor->shape[axis] > 1 && stride < inner)
            return 1;
    }
    return 0;
}

/* Puts numbers in place of KGEN_DENSE, and checks the strides and the offset. */
static inline kgen_status kgen_check_layout_(kgen_call_ *call, int slot)
{
    kgen_tensor *tensor = &call->tensors[slot];
    const kgen_slot_ *about = &call->op->slots[slot];
    const int64_t size = (int64_t)kgen_type_size(tensor->type);
    const int64_t most = call->op->acl ? UINT32_MAX : INT64_C(1) << 40, least = call->op->acl ? 0 : -most;
    int64_t dense = size;
    if (kgen_lacks_strides_(tensor) && kgen_dense_size(tensor) > (size_t)size)
        return kgen_say_(KGEN_BAD_LAYOUT, about->name,
                         "the strides are all 0: use KGEN_DENSE, or set has_strides to broadcast one element");
    for (int axis = tensor->rank - 1; axis >= 0; --axis) {
        const int64_t stride = tensor->strides[axis] == KGEN_DENSE ? dense : tensor->strides[axis];
        if (stride % size)
            return kgen_say_(KGEN_BAD_LAYOUT, about->name, "a stride is not a multiple of the element size");
        if (stride < least || stride > most)
            return kgen_say_(KGEN_BAD_LAYOUT, about->name, "a stride is out of the range of the kernel's argument");
        tensor->strides[axis] = stride;
        dense = stride ? kgen_mul_(call, kgen_abs_(stride), tensor->shape[axis]) : dense;
    }
    if (tensor->offset % (size_t)size || (call->op->acl && (uint64_t)tensor->offset >> 32))
        return kgen_say_(KGEN_BAD_LAYOUT, about->name, "the offset is misaligned, or too large for the kernel");
    if (about->role != KGEN_INPUT_ && !call->overflow && kgen_dense_size(tensor) && kgen_overlaps_itself_(tensor))
        return kgen_say_(KGEN_BAD_LAYOUT, about->name, "with these strides, elements that are written share memory");
    return kgen_ok_();
}

/* Sets a tensor to what the formulas gave. An output keeps its buffer, and any strides that it has. */
static inline void kgen_make_(kgen_call_ *call, int slot)
{
    kgen_tensor *tensor = &call->tensors[slot];
    const kgen_slot_ *about = &call->op->slots[slot];
    tensor->type = about->types[call->variant];
    tensor->rank = about->rank;
    tensor->scale = about->quantized_as < 0 ? 0 : call->tensors[about->quantized_as].scale;
    tensor->zero_point = about->quantized_as < 0 ? 0 : call->tensors[about->quantized_as].zero_point;
    memcpy(tensor->shape, call->shapes[slot], sizeof tensor->shape);
    if (kgen_lacks_strides_(tensor))
        for (int axis = 0; axis < KGEN_MAX_RANK; ++axis)
            tensor->strides[axis] = KGEN_DENSE;
}

/* Compares the tensors with what the formulas gave. With `infer`, the outputs are set to that. */
static inline kgen_status kgen_settle_(kgen_call_ *call, int infer)
{
    const kgen_op_ *op = call->op;
    for (int slot = 0; slot < op->slot_count && !call->overflow; ++slot) {
        const kgen_tensor *tensor = &call->tensors[slot];
        const kgen_slot_ *about = &op->slots[slot];
        if (!kgen_is_given_(about->role) || (infer && about->role == KGEN_OUTPUT_))
            kgen_make_(call, slot);
        if (tensor->type != about->types[call->variant])
            return kgen_say_(KGEN_BAD_TYPE, about->name, "the output does not have the type that the op gives");
        if (tensor->rank != about->rank)
            return kgen_say_(KGEN_BAD_SHAPE, about->name, "the tensor has the wrong number of axes");
        int64_t bytes = (int64_t)kgen_type_size(tensor->type);
        for (int axis = 0; axis < about->rank; ++axis) {
            if (tensor->shape[axis] != call->shapes[slot][axis] || tensor->shape[axis] < 0)
                return kgen_say_(KGEN_BAD_SHAPE, about->name, "the shape does not fit the op and its other tensors");
            bytes = kgen_mul_(call, bytes, tensor->shape[axis]);
            call->overflow |= tensor->shape[axis] > KGEN_LARGEST_ || (uint64_t)bytes != (size_t)bytes;
        }
        KGEN_TRY_(kgen_check_quantization_(call, slot));
        if (!infer && !call->overflow)
            KGEN_TRY_(kgen_check_layout_(call, slot));
    }
    if (kgen_portable_(op))
        kgen_portable_(op)->plan(call);
    if (call->overflow)
        return kgen_say_(KGEN_TOO_LARGE, "", "the sizes are too large");
    if (call->vec_size && (call->vec_size < 0 || call->vec_size > 16 || !(op->vec_sizes >> call->vec_size & 1)))
        return kgen_say_(KGEN_BAD_OPTION, "", "the source does not have this vector size");
    return kgen_ok_();
}

/* Whether a program takes the call's types and sizes. If so, the call has its values, grids and temporaries. */
static inline int kgen_plan_(kgen_call_ *call, const kgen_program_ *program)
{
    const int holds = program->types >> call->variant & 1 && program->plan(call);
    call->overflow = 0;
    return holds;
}

static inline void kgen_extents_(kgen_call_ *call, int number, int64_t width, int64_t height, int64_t depth)
{
    call->extents[number][0] = width;
    call->extents[number][1] = height;
    call->extents[number][2] = depth;
}

/* Notes the values that the portable kernels' indices may take. They may have overflowed. */
static inline void kgen_reach_(kgen_call_ *call, const int64_t *reaches, int count)
{
    for (int n = 0; n < count; ++n)
        call->reaches_far |= call->overflow || reaches[n] >= {{ narrow_limit }};
    call->overflow = 0;
}

/* Whether 32-bit indices serve: the reaches, the extents and the spans of the tensors are all small. */
static inline int kgen_is_narrow_(const kgen_call_ *call)
{
    for (int slot = 0; slot < call->op->slot_count; ++slot) {
        const kgen_tensor *tensor = &call->tensors[slot];
        const double size = (double)kgen_type_size(tensor->type);
        double dense = 1, span = 0; /* in elements */
        for (int axis = tensor->rank - 1; axis >= 0; --axis) {
            const int64_t given = tensor->strides[axis], extent = tensor->shape[axis];
            const double stride = given == KGEN_DENSE ? dense : (double)kgen_abs_(given) / size;
            span += stride * (double)kgen_max_(extent - 1, 0);
            dense = stride * (double)extent;
            if (extent >= {{ narrow_limit }} || span >= {{ narrow_limit }})
                return 0;
        }
    }
    return !call->reaches_far;
}
