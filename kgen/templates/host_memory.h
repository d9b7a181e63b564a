/* Where a tensor lies. Sub-buffers are traced to their parent, and buffers on host memory to their addresses. */
typedef struct {
    cl_mem space;            /* NULL stands for host memory */
    int64_t first;           /* of element [0, ..., 0] */
    int64_t low, high;       /* the tensor spans the bytes from `low` to below `high` */
    int64_t start, end;      /* and its buffer these */
} kgen_place_;

static inline cl_int kgen_locate_(const kgen_tensor *tensor, kgen_place_ *place)
{
    size_t size = 0, origin = 0;
    void *host = NULL;
    cl_mem parent = NULL;
    cl_int error = clGetMemObjectInfo(tensor->buffer, CL_MEM_SIZE, sizeof size, &size, NULL);
    if (!error)
        error = clGetMemObjectInfo(tensor->buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL);
    if (!error && parent)
        error = clGetMemObjectInfo(tensor->buffer, CL_MEM_OFFSET, sizeof origin, &origin, NULL);
    place->space = parent ? parent : tensor->buffer;
    cl_mem_flags flags = 0;
    if (!error)
        error = clGetMemObjectInfo(place->space, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    if (!error && flags & CL_MEM_USE_HOST_PTR)
        error = clGetMemObjectInfo(place->space, CL_MEM_HOST_PTR, sizeof host, &host, NULL);
    place->space = host ? NULL : place->space;
    /* Phones keep a tag in the top byte of a pointer. */
    place->start = (int64_t)(((uint64_t)(uintptr_t)host & ((UINT64_C(1) << 56) - 1)) + origin);
    place->end = place->start + (int64_t)size;
    place->low = place->first = place->start + (int64_t)(tensor->offset < size ? tensor->offset : size);
    place->high = place->low + (int64_t)kgen_type_size(tensor->type);
    for (int axis = 0; axis < tensor->rank; ++axis)
        *(tensor->strides[axis] > 0 ? &place->high : &place->low) += tensor->strides[axis] * (tensor->shape[axis] - 1);
    return error;
}

static inline int kgen_meet_(const kgen_place_ *a, const kgen_place_ *b)
{
    return a->space == b->space && a->low < b->high && b->low < a->high;
}

/* Whether each element of one tensor is the same memory as that element of the other. */
static inline int kgen_coincide_(const kgen_tensor *a, const kgen_tensor *b)
{
    int same = a->buffer == b->buffer && a->offset == b->offset && a->rank == b->rank &&
               kgen_type_size(a->type) == kgen_type_size(b->type);
    for (int axis = 0; same && axis < a->rank; ++axis)
        same = a->shape[axis] == b->shape[axis] && (a->shape[axis] == 1 || a->strides[axis] == b->strides[axis]);
    return same;
}

static inline int kgen_has_bytes_(const kgen_call_ *call, int slot)
{
    return kgen_is_given_(call->op->slots[slot].role) && kgen_dense_size(&call->tensors[slot]);
}

/* Locates the caller's tensors, and checks that nothing written overlaps another, but in an op that works in place. */
static inline kgen_status kgen_check_buffers_(const kgen_call_ *call, kgen_place_ *places, int *in_place)
{
    const kgen_slot_ *slots = call->op->slots;
    for (int slot = 0; slot < call->op->slot_count; ++slot) {
        const kgen_tensor *tensor = &call->tensors[slot];
        if (!kgen_has_bytes_(call, slot))
            continue;
        if (!tensor->buffer || kgen_locate_(tensor, &places[slot]))
            return kgen_say_(KGEN_BAD_BUFFER, slots[slot].name, "the tensor has no buffer");
        if (places[slot].low < places[slot].start || places[slot].high > places[slot].end)
            return kgen_say_(KGEN_BAD_BUFFER, slots[slot].name, "the tensor reaches outside its buffer");
        if (places[slot].first % (int64_t)kgen_type_size(tensor->type))
            return kgen_say_(KGEN_BAD_BUFFER, slots[slot].name, "the buffer's host memory is misaligned");
        for (int other = 0; other < slot; ++other) {
            const int written = slots[slot].role == KGEN_INPUT_ ? other : slot;
            if (slots[written].role == KGEN_INPUT_ || !kgen_has_bytes_(call, other) ||
                !kgen_meet_(&places[slot], &places[other]))
                continue;
            if (other >= 64 || !(slots[slot].may_overwrite >> other & 1) ||
                !kgen_coincide_(tensor, &call->tensors[other]))
                return kgen_say_(KGEN_BAD_BUFFER, slots[written].name, "a tensor that is written overlaps another");
            *in_place = 1;
        }
    }
    return kgen_ok_();
}

/* A temporary of a fast variant, which has its strides built in. */
static inline void kgen_temporary_(kgen_call_ *call, int slot, kgen_type type, int64_t count)
{
    const int64_t bytes = kgen_mul_(call, count, (int64_t)kgen_type_size(type));
    call->overflow |= (uint64_t)bytes != (size_t)bytes;
    call->tensors[slot] = kgen_dense(type, 1, &count);
}

/* Puts the constants and a program's temporaries one after another in the scratch memory. Returns the bytes taken. */
static inline size_t kgen_lay_out_(kgen_call_ *call, const kgen_program_ *program, cl_mem scratch, size_t offset)
{
    size_t used = 0;
    for (int slot = 0; slot < program->first_temporary + program->temporary_count; ++slot) {
        const size_t size = kgen_dense_size(&call->tensors[slot]);
        const int is_constant = slot < call->op->slot_count && call->op->slots[slot].role == KGEN_CONSTANT_;
        if (!is_constant && slot < program->first_temporary)
            continue;
        call->tensors[slot].buffer = scratch;
        call->tensors[slot].offset = offset + used;
        used += (size + KGEN_SCRATCH_ALIGNMENT - 1) / KGEN_SCRATCH_ALIGNMENT * KGEN_SCRATCH_ALIGNMENT;
    }
    return used;
}

/* Enough for whichever program the buffers and the device will choose. */
static inline kgen_status kgen_scratch_size_(kgen_call_ *call, size_t *size)
{
    KGEN_TRY_(kgen_settle_(call, 1));
    *size = 0;
    for (int n = 0; n < call->op->program_count; ++n) {
        const kgen_program_ *program = &call->op->programs[n];
        const size_t own = kgen_plan_(call, program) ? kgen_lay_out_(call, program, NULL, 0) : 0;
        *size = own > *size ? own : *size;
    }
    return kgen_ok_();
}

/* Checks the part of the caller's scratch memory that a call takes. */
static inline kgen_status kgen_check_scratch_(const kgen_call_ *call, const kgen_place_ *places, size_t size)
{
    const int64_t bytes = (int64_t)size;
    kgen_tensor scratch = kgen_dense(KGEN_UINT8, 1, &bytes);
    kgen_place_ place;
    scratch.buffer = call->runtime->scratch;
    scratch.offset = call->runtime->scratch_offset;
    scratch.strides[0] = 1;
    if (kgen_locate_(&scratch, &place) || place.high > place.end)
        return kgen_say_(KGEN_BAD_BUFFER, "", "the scratch memory is too small");
    if (place.first % KGEN_SCRATCH_ALIGNMENT)
        return kgen_say_(KGEN_BAD_BUFFER, "", "the scratch memory must start at a multiple of 64 bytes");
    for (int slot = 0; slot < call->op->slot_count; ++slot)
        if (kgen_has_bytes_(call, slot) && kgen_meet_(&place, &places[slot]))
            return kgen_say_(KGEN_BAD_BUFFER, call->op->slots[slot].name, "the tensor overlaps the scratch memory");
    return kgen_ok_();
}
