/* The yardstick: a plain copy, in which each work-item moves COUNT aligned vectors of type VECTOR. */
#if defined(STREAMING) && defined(__has_builtin)
#if __has_builtin(__builtin_nontemporal_store)
#define STORE(value, pointer) __builtin_nontemporal_store((value), (pointer))
#endif
#endif
#ifndef STORE
#define STORE(value, pointer) (*(pointer) = (value))
#endif
#if defined(AHEAD) && defined(__clang__) && !defined(NO_CACHE_HINTS)
#define FETCH(pointer) __builtin_prefetch((const void *)((size_t)(pointer) + AHEAD), 0, 3)
#else
#define FETCH(pointer)
#endif

__attribute__((vec_type_hint(uint4)))
kernel void copy(global const VECTOR *restrict from, global VECTOR *restrict to)
{
    const size_t first = get_group_id(0) * (GROUP * COUNT) + get_local_id(0);
    for (int step = 0; step < COUNT; ++step) {
        FETCH(from + first + step * GROUP);
        STORE(from[first + step * GROUP], to + first + step * GROUP);
    }
}
