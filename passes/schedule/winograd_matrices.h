// The matrices of Winograd's F(m, 3): y = Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A for an m x m tile of y.
#pragma once

enum { WINOGRAD_LARGEST = 8 };

typedef struct WinogradMatrices {
  int tile, span;                                    // m, and m + 2
  double input[WINOGRAD_LARGEST][WINOGRAD_LARGEST];  // Bᵀ: span x span
  double weights[WINOGRAD_LARGEST][3];               // G: span x 3
  double output[WINOGRAD_LARGEST][WINOGRAD_LARGEST]; // Aᵀ: tile x span
} WinogradMatrices;

/// For a tile of 2, 4 or 6. Rows 1 and 2, 3 and 4, and 5 and 6 belong to opposite points, so they
/// differ only in the signs of their odd entries. A tile of 1 is for an axis with a single tap: it
/// has a span of 1, and changes nothing.
WinogradMatrices winograd_matrices(int tile);
