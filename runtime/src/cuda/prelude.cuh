// What every forge kernel shares. `Table` is filled in by resident.rs.

// The emulator defines this to stop at an index that is out of bounds.
#ifndef CHECK_INDEX
#define CHECK_INDEX(index, length)
#endif

#define KERNEL extern "C" __global__ void __launch_bounds__(128, 1)

constexpr int THREADS = 128, WARP = 32, STRIP = 128;
constexpr unsigned ALL_LANES = 0xffffffffu;
enum Combine { SUM, PRODUCT, MAX, MIN };

// It is followed by a place and a length for each array, then a place for each site.
struct Table {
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
    const Table &table;
    i64 chain, number, start, rows;
    int lane;

    DEVICE Strip(const Table *table, i64 chains)
        : table(*table), chain(blockIdx.x % chains),
          number(blockIdx.x / chains * (THREADS / WARP) + threadIdx.x / WARP),
          start(table->first + number * STRIP), rows(smaller<i64>(STRIP, table->last - start)),
          lane(threadIdx.x % WARP) {}

    DEVICE i64 entry(int index) const { return ((const i64 *)(&table + 1))[index]; }

    DEVICE word scalar(int index) const {
        CHECK_INDEX(index, table.packed_words);
        return table.packed[chain * table.packed_words + index];
    }

    template <class T> DEVICE Span<T> data(int array) const {
        return {(T *)entry(2 * array), entry(2 * array + 1), 1};
    }

    template <class T> DEVICE Span<T> packed(int array) const {
        word *start = table.packed + chain * table.packed_words + entry(2 * array);
        return {(T *)start, entry(2 * array + 1), 1};
    }

    // Threads interleave their arrays, so that a warp's accesses coalesce.
    template <class T> DEVICE Span<T> scratch(i64 offset, i64 length) const {
        CHECK_INDEX(offset + length - 1, table.scratch_words);
        const i64 threads = (i64)gridDim.x * THREADS, thread = (i64)blockIdx.x * THREADS + threadIdx.x;
        return {(T *)table.scratch + offset * threads + thread, length, threads};
    }

    // Data by row lies strip by strip, and within a strip column by column.
    DEVICE i64 tiled(i64 row, i64 column, i64 columns) const {
        return number * STRIP * columns + column * ((rows + 7) & ~7) + (row - start);
    }

    DEVICE Span<double> terms(int site, i64 offset, i64 count, i64 stride) const {
        if (count > 0) CHECK_INDEX(entry(site) + offset + (count - 1) * stride, table.term_count);
        return {table.terms + chain * table.term_count + entry(site) + offset, count, stride};
    }

    DEVICE Span<double> strip_terms(int site, i64 count) const {
        return terms(site, number * count, count, 1);
    }

    DEVICE Span<double> row_terms(int site, i64 count, i64 row) const {
        return terms(site, row - table.first, count, table.last - table.first);
    }
};

// One thread adds the terms of one word of one block, in the order of their index.
KERNEL gather(const Table *__restrict__ table, i64 chains) {
    const i64 thread = (i64)blockIdx.x * THREADS + threadIdx.x, cells = table->blocks * table->words;
    if (thread >= chains * cells) return;
    const i64 cell = thread % cells;
    const Span<double> terms{table->terms + thread / cells * table->term_count, table->term_count, 1};
    const unsigned how = table->combines[cell % table->words];
    double total = identity(how);
    for (unsigned entry = table->offsets[cell]; entry < table->offsets[cell + 1]; entry++)
        total = combine(how, total, terms[table->entries[entry]]);
    table->partials[thread] = total;
}

// One warp adds one word over one node: an aligned run of blocks whose length is a power of two.
KERNEL fold(const Table *__restrict__ table, i64 chains) {
    const i64 warp = ((i64)blockIdx.x * THREADS + threadIdx.x) / WARP, words = table->words;
    if (warp >= chains * table->node_count * words) return;
    const i64 chain = warp / words / table->node_count, node = warp / words % table->node_count;
    const i64 first = table->nodes[2 * node], length = table->nodes[2 * node + 1];
    const int lane = threadIdx.x % WARP, lanes = (int)smaller<i64>(length, WARP);
    const unsigned how = table->combines[warp % words];
    const Span<double> blocks{table->partials + chain * table->blocks * words + warp % words, table->blocks, words};
    double total = identity(how);
    if (lane < lanes) {
        const i64 share = length / lanes, own = first + lane * share;
        for (i64 step = 1; step < share; step *= 2)
            for (i64 block = own; block < own + share; block += 2 * step)
                blocks[block] = combine(how, blocks[block], blocks[block + step]);
        total = blocks[own];
    }
    total = across_warp(how, total, lanes);
    if (lane == 0) table->results[warp] = total;
}
