// The matrices of Winograd's F(m, 3): y = Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A for an m x m tile of y.
#pragma once

enum { WINOGRAD_LARGEST = 6 };

typedef struct WinogradMatrices {
  int tile, span;                                    // m, and m + 2
  double input[WINOGRAD_LARGEST][WINOGRAD_LARGEST];  // Bᵀ: span x span
  double weights[WINOGRAD_LARGEST][3];               // G: span x 3
  double output[WINOGRAD_LARGEST][WINOGRAD_LARGEST]; // Aᵀ: tile x span
} WinogradMatrices;

/// For a tile of 2 or 4. Rows 1 and 2, and rows 3 and 4, belong to opposite points, so they differ
/// only in the signs of their odd entries.
WinogradMatrices winograd_matrices(int tile);
