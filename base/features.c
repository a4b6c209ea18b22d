/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "base/features.h"

#include <string.h>

#define X(id, name, meaning) name,
const char *const feature_names[FEATURE_COUNT] = {FEATURES(X)};
#undef X

int feature_find(const char *name)
{
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        if (strcmp(feature_names[feature], name) == 0)
            return feature;
    return -1;
}
