// Feedline's C++ client. See docs/cpp.md.
#pragma once

#include "feedline/batch.h"
#include "feedline/error.h"
#include "feedline/expressions.h"
#include "feedline/graph.h"
#include "feedline/pipeline.h"
