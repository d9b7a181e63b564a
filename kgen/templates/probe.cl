/* What kernels rely on: 64-bit integers, vectors, stores of single bytes, halves in memory, and local memory. */
kernel void probe(global const ulong *numbers, global uchar *out, const ulong divisor)
{
    local uchar shared[2];
    const size_t item = get_local_id(0);
    const ulong2 pair = vload2(item, numbers) / divisor;
    const ushort2 bits = (ushort2)((ushort)(pair.s0 + pair.s1));
    shared[item] = (uchar)vload_half(0, (const private half *)&bits);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[item + 1] = shared[get_local_size(0) - 1 - item];
}
