/* Each work-item writes its group and the size of the grid along each axis, and then the scalar. */
kernel void probe(global int *out, const ulong offset, const ushort scalar)
{
    const size_t row = get_global_id(2) * get_global_size(1) + get_global_id(1);
    out += offset + 7 * (row * get_global_size(0) + get_global_id(0));
    for (int axis = 0; axis < 3; axis++) {
        out[axis] = get_group_id(axis);
        out[3 + axis] = get_global_size(axis);
    }
    out[6] = scalar + get_work_dim() / 4;
}
