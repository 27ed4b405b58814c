// What every forge kernel shares. `Arguments` is filled in by shard.rs.

// The emulator defines this to stop at an index that is out of bounds.
#ifndef CHECK_INDEX
#define CHECK_INDEX(index, length)
#endif

constexpr int WARP = 32, STRIP = 128;
constexpr unsigned ALL_LANES = 0xffffffffu;
enum Combine { SUM, PRODUCT, MAX, MIN };

// It is followed by a place and a length for each array, then a place for each site.
struct Arguments {
    i64 first, last;
    word *packed;
    i64 packed_words;
    double *terms;
    i64 term_count;
    word *scratch;
    i64 scratch_words;
    i64 blocks, words;
    unsigned *offsets, *entries, *combines;
    double *partials;
    i64 *nodes;
    i64 node_count;
    double *results;
};

template <class T> struct Span {
    T *start;
    i64 length, stride;
    DEVICE T &operator[](i64 index) const {
        CHECK_INDEX(index, length);
        return start[index * stride];
    }
};

template <class T, int LENGTH> struct Local {
    T elements[LENGTH];
    DEVICE T &operator[](i64 index) {
        CHECK_INDEX(index, LENGTH);
        return elements[index];
    }
};

DEVICE double combine(unsigned how, double a, double b) {
    return how == SUM ? a + b : how == PRODUCT ? a * b : how == MAX ? larger(a, b) : smaller(a, b);
}

DEVICE double identity(unsigned how) {
    const double infinity = real(0x7ff0000000000000ULL);
    return how == SUM ? 0.0 : how == PRODUCT ? 1.0 : how == MAX ? -infinity : infinity;
}

// Lane 0 gets the first `lanes` values, combined as a binary tree. All of the warp must call it.
DEVICE double across_warp(unsigned how, double value, int lanes = WARP) {
    for (int distance = 1; distance < lanes; distance *= 2)
        value = combine(how, value, __shfl_down_sync(ALL_LANES, value, distance));
    return value;
}

// One warp's rows of one chain. Chains vary fastest over the grid, so that they find the rows cached.
struct Strip {
    const Arguments &arguments;
    i64 chain, number, start, rows;
    int lane;

    DEVICE Strip(const Arguments *arguments, i64 chains)
        : arguments(*arguments), chain(blockIdx.x % chains),
          number(blockIdx.x / chains * (THREADS / WARP) + threadIdx.x / WARP),
          start(arguments->first + number * STRIP), rows(smaller<i64>(STRIP, arguments->last - start)),
          lane(threadIdx.x % WARP) {}

    DEVICE i64 entry(int index) const { return ((const i64 *)(&arguments + 1))[index]; }

    DEVICE word scalar(int index) const {
        CHECK_INDEX(index, arguments.packed_words);
        return arguments.packed[chain * arguments.packed_words + index];
    }

    template <class T> DEVICE Span<T> data(int array) const {
        return {(T *)entry(2 * array), entry(2 * array + 1), 1};
    }

    template <class T> DEVICE Span<T> packed(int array) const {
        word *start = arguments.packed + chain * arguments.packed_words + entry(2 * array);
        return {(T *)start, entry(2 * array + 1), 1};
    }

    // Threads interleave their arrays, so that a warp's accesses coalesce.
    template <class T> DEVICE Span<T> scratch(i64 offset, i64 length) const {
        CHECK_INDEX(offset + length - 1, arguments.scratch_words);
        const i64 threads = (i64)gridDim.x * THREADS, thread = (i64)blockIdx.x * THREADS + threadIdx.x;
        return {(T *)arguments.scratch + offset * threads + thread, length, threads};
    }

    // Data by row lies strip by strip, and within a strip column by column.
    DEVICE i64 tiled(i64 row, i64 column, i64 columns) const {
        return number * STRIP * columns + column * ((rows + 7) & ~7) + (row - start);
    }

    DEVICE Span<double> terms(int site, i64 offset, i64 count, i64 stride) const {
        if (count > 0) CHECK_INDEX(entry(site) + offset + (count - 1) * stride, arguments.term_count);
        return {arguments.terms + chain * arguments.term_count + entry(site) + offset, count, stride};
    }

    DEVICE Span<double> strip_terms(int site, i64 count) const {
        return terms(site, number * count, count, 1);
    }

    DEVICE Span<double> row_terms(int site, i64 count, i64 row) const {
        return terms(site, row - arguments.first, count, arguments.last - arguments.first);
    }
};

// One thread adds the terms of one word of one block, in the order of their index.
KERNEL gather(const Arguments *__restrict__ arguments, i64 chains) {
    const i64 thread = (i64)blockIdx.x * THREADS + threadIdx.x, cells = arguments->blocks * arguments->words;
    if (thread >= chains * cells) return;
    const i64 cell = thread % cells;
    const Span<double> terms{arguments->terms + thread / cells * arguments->term_count, arguments->term_count, 1};
    const unsigned how = arguments->combines[cell % arguments->words];
    double total = identity(how);
    for (unsigned entry = arguments->offsets[cell]; entry < arguments->offsets[cell + 1]; entry++)
        total = combine(how, total, terms[arguments->entries[entry]]);
    arguments->partials[thread] = total;
}

// One warp adds one word over one node: an aligned run of blocks whose length is a power of two.
KERNEL fold(const Arguments *__restrict__ arguments, i64 chains) {
    const i64 warp = ((i64)blockIdx.x * THREADS + threadIdx.x) / WARP, words = arguments->words;
    if (warp >= chains * arguments->node_count * words) return;
    const i64 chain = warp / words / arguments->node_count, node = warp / words % arguments->node_count;
    const i64 first = arguments->nodes[2 * node], length = arguments->nodes[2 * node + 1];
    const int lane = threadIdx.x % WARP, lanes = (int)smaller<i64>(length, WARP);
    const unsigned how = arguments->combines[warp % words];
    const Span<double> blocks{arguments->partials + chain * arguments->blocks * words + warp % words, arguments->blocks, words};
    double total = identity(how);
    if (lane < lanes) {
        const i64 share = length / lanes, own = first + lane * share;
        for (i64 step = 1; step < share; step *= 2)
            for (i64 block = own; block < own + share; block += 2 * step)
                blocks[block] = combine(how, blocks[block], blocks[block + step]);
        total = blocks[own];
    }
    total = across_warp(how, total, lanes);
    if (lane == 0) arguments->results[warp] = total;
}
