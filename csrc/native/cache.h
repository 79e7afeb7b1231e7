// A bounded map from a call's description to what Python made of it.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/SmallVector.h>
#include <c10/util/flat_hash_map.h>
#include <pthread.h>

#include <memory>
#include <mutex>
#include <vector>

namespace ak::native {

using Key = c10::SmallVector<int64_t, 64>;

struct Hash {
    size_t operator()(c10::IntArrayRef key) const {
        uint64_t hash = 0;
        for (const int64_t word : key) hash = (hash << 13 | hash >> 51) + word * 0x9E3779B97F4A7C15;
        return hash;
    }
};

// One lock for all caches. It is never held across a call of Python or PyTorch, and it is held across a
// fork, so that the child inherits neither a half-changed map nor a lock that no thread will release.
inline std::mutex cache_mutex;
inline const int locking_at_fork =
    pthread_atfork([] { cache_mutex.lock(); }, [] { cache_mutex.unlock(); }, [] { cache_mutex.unlock(); });

// Entries live in two generations. When the young one is full, it replaces the old one, which leaves only
// what has been used since the last time. A value must own no Python object: any thread may free it.
//
// A few long lists can fill it, and would then evict one another at every step. So it doubles, up to
// `most_bytes`, when a large entry is inserted that it has held before. Entries that never return grow
// nothing.
template <typename Value>
class Cache {
public:
    explicit Cache(size_t bytes, size_t most_bytes = 0)
        : generation_bytes_(bytes / 2), most_generation_bytes_(most_bytes / 2) {}

    std::shared_ptr<const Value> Find(c10::IntArrayRef key) {
        const std::lock_guard lock(cache_mutex);
        if (const auto young = young_.find(key); young != young_.end()) return ValueOf(young->second);
        const auto old = old_.find(key);
        if (old == old_.end()) return nullptr;
        const std::shared_ptr<const Entry> entry = old->second;
        old_.erase(old);
        return Keep(entry);
    }

    // `heap_bytes` is what `value` owns.
    std::shared_ptr<const Value> Insert(c10::IntArrayRef key, Value value, size_t heap_bytes) {
        const size_t bytes = sizeof(Entry) + key.size() * sizeof(int64_t) + heap_bytes;
        const auto entry = std::make_shared<const Entry>(Entry{key.vec(), std::move(value), bytes});
        const std::lock_guard lock(cache_mutex);
        if (bytes >= kLargeBytes && generation_bytes_ < most_generation_bytes_) {
            if (large_hashes_.size() == kMostLargeHashes) large_hashes_.clear();
            if (!large_hashes_.insert(Hash()(key)).second) {
                generation_bytes_ *= 2;
                large_hashes_.clear();
            }
        }
        return Keep(entry);
    }

    size_t Bytes() const {
        const std::lock_guard lock(cache_mutex);
        size_t bytes = young_bytes_;
        for (const auto& [key, entry] : old_) bytes += entry->bytes;
        return bytes;
    }

private:
    struct Entry {
        std::vector<int64_t> key;
        Value value;
        size_t bytes;
    };

    static constexpr size_t kLargeBytes = 16 << 10, kMostLargeHashes = 1 << 14;

    // The map's keys point into their entries, and are compared word for word.
    using Generation = ska::flat_hash_map<c10::IntArrayRef, std::shared_ptr<const Entry>, Hash>;

    static std::shared_ptr<const Value> ValueOf(const std::shared_ptr<const Entry>& entry) {
        return {entry, &entry->value};
    }

    std::shared_ptr<const Value> Keep(const std::shared_ptr<const Entry>& entry) {
        if (young_bytes_ + entry->bytes > generation_bytes_) {
            old_.swap(young_);
            young_.clear();
            young_bytes_ = 0;
        }
        if (young_.emplace(entry->key, entry).second) young_bytes_ += entry->bytes;
        return ValueOf(entry);
    }

    size_t generation_bytes_;
    const size_t most_generation_bytes_;
    ska::flat_hash_set<size_t> large_hashes_;  // Of the large entries inserted since it last grew.
    size_t young_bytes_ = 0;
    Generation young_, old_;
};

}  // namespace ak::native
