// The rules of loops, epochs and checkpoints, for all clients.
//
// Several loops over one pipeline may be open at once. The oldest open loop is the leader: it moves
// the pipeline's own place, which checkpoints record. A loop that begins meanwhile, such as
// `next(iter(loader))` inside the training loop, reads a later epoch from a place of its own. But
// an iterator that still exists may also have been abandoned, so a later loop takes the lead once
// the leader has clearly been left behind.
//
// The daemon remembers none of this. It is all in the Progress that the client sends and gets back,
// so a client loses nothing with its daemon, and can save a checkpoint without one.
#pragma once

#include "feedline/v1/service.pb.h"
#include "server/stream/cursors.h"

namespace feedline::engine {

// This is a pure function, and it trusts nothing in `request`.
v1::Navigated Navigate(const CompiledPipeline& pipeline, const Cursors& cursors,
                       const v1::Navigate& request);

}  // namespace feedline::engine
