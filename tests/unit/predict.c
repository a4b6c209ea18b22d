/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Usage: predict [MODEL]. Prints the names of the features, then both risks for each row of floats on its input. */
#include <stdio.h>

#include "base/error.h"
#include "model/model.h"

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Model) model = model_load(argc > 1 ? argv[1] : NULL, &error);
    if (!model)
        return error_report(error);
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        printf("%s%c", feature_names[feature], feature + 1 < FEATURE_COUNT ? ' ' : '\n');
    for (FeatureRow row; fread(&row, sizeof row, 1, stdin) == 1;) {
        Risk risk = model_predict(model, &row);
        printf("%.9g %.9g\n", risk.forced, risk.any);
    }
    return 0;
}
