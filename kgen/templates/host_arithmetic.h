static inline int64_t kgen_min_(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t kgen_max_(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t kgen_floordiv_(int64_t a, int64_t b) { return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0; }
static inline int64_t kgen_mod_(int64_t a, int64_t b) { return b ? a - b * kgen_floordiv_(a, b) : 0; }
static inline int64_t kgen_ceildiv_(int64_t a, int64_t b) { return -kgen_floordiv_(-a, b); }

static inline int64_t kgen_mul_(kgen_call_ *call, int64_t a, int64_t b)
{
    const double product = (double)a * (double)b, largest = {{ largest_product }}.0;
    if (product >= -largest && product <= largest)
        return a * b;
    call->overflow = 1;
    return 0;
}

static inline int64_t kgen_log2_(int64_t a) { return a > 1 ? 1 + kgen_log2_(a >> 1) : 0; }
static inline int64_t kgen_exp2_(int64_t a) { return INT64_C(1) << a; }

/* The low 64 bits of 2**power // divisor, by long division. A kernel multiplies by that in place of dividing. */
static inline int64_t kgen_power_over_(int64_t power, int64_t divisor)
{
    uint64_t quotient = 0, rest = 1;
    for (int64_t bit = 0; bit <= power && divisor > 0; ++bit) {
        quotient = 2 * quotient + (rest >= (uint64_t)divisor);
        rest = 2 * (rest >= (uint64_t)divisor ? rest - (uint64_t)divisor : rest);
    }
    return (int64_t)quotient;
}

/* Each step of a formula is rounded on its own, as kgen rounds it. */
static inline double kgen_rounded_(double value)
{
    volatile double held = value;
    return held;
}

/* The nearest float with so many bits of fraction and of exponent. Ties go to even. */
static inline uint64_t kgen_narrow_(double value, int fraction, int exponent)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint64_t sign = bits >> 63 << (fraction + exponent);
    /* float8_e4m3fn has no infinity, and overflows to its NaN. */
    const uint64_t infinity = exponent == 4 ? 0x7f : ((UINT64_C(1) << exponent) - 1) << fraction;
    const uint64_t digits = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1) << 52;
    const int power = (int)(bits >> 52 & 0x7ff) - 1023 + (1 << (exponent - 1)) - 1;
    const int dropped = 52 - fraction + (power < 1 ? 1 - power : 0);
    if (value != value)
        return sign | infinity | UINT64_C(1) << (fraction - 1);
    if (dropped > 54)
        return sign;
    bits = (digits + (UINT64_C(1) << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
    bits += power > 1 ? (uint64_t)(power - 1) << fraction : 0;
    return sign | (bits < infinity ? bits : infinity);
}

/* The bits of a number as a floating-point type. */
static inline uint64_t kgen_float_bits_(kgen_type type, double value)
{
    uint64_t wide;
    uint32_t word;
    if (type == KGEN_FLOAT16)
        return kgen_narrow_(value, 10, 5);
    if (type >= KGEN_FLOAT8_E4M3FN)
        return type == KGEN_FLOAT8_E5M2 ? kgen_narrow_(value, 2, 5) : kgen_narrow_(value, 3, 4);
    if (type == KGEN_FLOAT64) {
        memcpy(&wide, &value, sizeof wide);
        return wide;
    }
    const float single = (float)value;
    memcpy(&word, &single, sizeof word);
    return type == KGEN_FLOAT32 ? word : kgen_narrow_(single, 7, 8);
}

static inline kgen_value_ kgen_real_(kgen_type type, double number)
{
    const kgen_value_ value = {kgen_float_bits_(type, number), kgen_type_size(type)};
    return value;
}

static inline kgen_value_ kgen_integer_(kgen_type type, int64_t number)
{
    const kgen_value_ value = {(uint64_t)number, kgen_type_size(type)};
    return type >= KGEN_FLOAT16 ? kgen_real_(type, (double)number) : value;
}
