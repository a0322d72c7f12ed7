// Yonder for C++17: handles close themselves, bytes pass as views, and errors are exceptions.
// yonder.h says what each call does. SPDX-License-Identifier: Apache-2.0
#pragma once

#include <yonder/client.hpp>
#include <yonder/maps.hpp>
#include <yonder/migratable.hpp>
