// Written by tools/fit_math.py. Coefficients start with the constant one, and errors
// are relative, in exact arithmetic.
#pragma once

#define TANH_LIMIT 69.0
#define ERF_LIMIT 14.5

/// exp(r) = p(r) for |r| <= log(2) / 2, within 9.2e-08.
static const double exp_p[] = {1,           0.999999702,  0.499991506,
                               0.166676477, 0.0418978259, 0.00828970689};

/// log(1 + f) = f p(f) for 1 + f between the roots of 1/2 and 2, within 3.0e-08.
static const double log_p[] = {1,           -0.499999911, 0.333339453, -0.250017732,
                               0.199622348, -0.165703952, 0.149165004, -0.143071741,
                               0.0873768106};

/// tanh(x) = x p(x^2) / q(x^2) for x^2 <= TANH_LIMIT, within 1.6e-08.
static const double tanh_p[] = {1, 0.13427943, 0.00355158979, 2.1546819e-05, 1.46987631e-08};
static const double tanh_q[] = {1, 0.467612714, 0.0260892604, 0.000337784353, 8.31630359e-07};

/// erf(x) = x p(x^2 - ERF_LIMIT / 2) for x^2 <= ERF_LIMIT, within 7.0e-08.
static const double erf_p[] = {0.371338636,    -0.0255543347,   0.00261590374,  -0.000291435223,
                               3.28766364e-05, -3.6279414e-06,  3.80953054e-07, -3.71255062e-08,
                               3.50864937e-09, -3.39763079e-10, 2.59940559e-11, -1.08180489e-12,
                               1.01653237e-13, -1.86301559e-14, 1.03697744e-15};

/// sin(x) = x p(x^2) for |x| <= pi / 2, within 4.6e-10.
static const double sin_p[] = {
    1, -0.166666672, 0.00833335053, -0.000198430935, 2.76270498e-06, -2.55025938e-08};
