#include "sim/flags.h"

namespace ak::sim {

Flags::Flag& Flags::Find(Pipe from, Pipe to, int32_t id, Site site) {
    RequireRange("the event id", id, 0, kIds - 1, site);
    return flags_[from][to][id];
}

void Flags::Set(Pipe from, Pipe to, int32_t id, Site site) {
    Flag& flag = Find(from, to, id, site);
    if (flag.set) {
        Fail(rule::kUnpairedFlag, site, "sets ", from, "_", to, " flag ", id, ", which is still set from ",
             *flag.set);
    }
    flag.set = site;
    flag.signal.resize(ordering_.scopes());
    for (size_t scope = 0; scope < flag.signal.size(); ++scope) {
        flag.signal[scope] = ordering_.Signal(scope, from);
    }
    flag.arrival = timeline_.Signal(from);
}

void Flags::Wait(Pipe from, Pipe to, int32_t id, Site site) {
    Flag& flag = Find(from, to, id, site);
    if (!flag.set) Fail(rule::kHang, site, "waits for ", from, "_", to, " flag ", id, ", which is not set");
    flag.set.reset();
    for (size_t scope = 0; scope < flag.signal.size(); ++scope) ordering_.Wait(scope, to, flag.signal[scope]);
    timeline_.Wait(to, flag.arrival);
}

int32_t Flags::Take(Pipe from, Pipe to, bool reserve, Site site) {
    for (int32_t id = 0; id < kIds; ++id) {
        Flag& flag = flags_[from][to][id];
        if (flag.reserved) continue;
        if (reserve) flag.reserved = site;
        return id;
    }
    Fail(rule::kResourceLimit, site, "all ", kIds, " ", from, "_", to, " event ids are taken");
}

void Flags::Release(Pipe from, Pipe to, int32_t id, Site site) {
    Flag& flag = Find(from, to, id, site);
    if (!flag.reserved) Fail(rule::kMisuse, site, "releases event id ", id, ", which is not allocated");
    flag.reserved.reset();
}

void Flags::RequireNoneLeft() const {
    for (Pipe from : kPipes) {
        for (Pipe to : kPipes) {
            for (const Flag& flag : flags_[from][to]) {
                if (flag.set) {
                    Fail(rule::kUnpairedFlag, *flag.set, "nothing waits for this ", from, "_", to,
                         " flag, so the next kernel would find it set");
                }
                if (flag.reserved) Fail(rule::kLeak, *flag.reserved, "this event id is never released");
            }
        }
    }
}

}  // namespace ak::sim
