/* The example's sizes and weights, and the same block in plain loops. Matrices are row-major. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "transformer_block_host.h"

enum {
  BATCH = 2,
  LENGTH = 128,
  HEADS = 4,
  HEAD_SIZE = 64,
  VOCABULARY = 1000,
  TOKENS = BATCH * LENGTH,
  WIDTH = HEADS * HEAD_SIZE,
  HIDDEN = 4 * WIDTH
};

typedef struct PlainLayer {
  int inputs, outputs;
  const float* weight;
  const float* bias;
} PlainLayer;

typedef struct PlainBlock {
  PlainLayer qkv, projection, up, down, logits;
} PlainBlock;

typedef struct PlainResults {
  const float* output;
  const float* probabilities;
} PlainResults;

/* Within +-limit. With a power of two for the limit, f16 holds them exactly. */
static const float* random_values(int count, float limit) {
  static uint32_t state = 1;
  float* values = allocate(count * sizeof *values);
  for (int i = 0; i < count; ++i) {
    state = state * 1664525 + 1013904223;
    values[i] = limit * ((float)(state >> 24) - 127.5F) / 128;
  }
  return values;
}

static PlainLayer random_layer(int inputs, int outputs, float limit) {
  PlainLayer layer = {inputs, outputs, NULL, NULL};
  layer.weight = random_values(inputs * outputs, limit);
  layer.bias = random_values(outputs, 0.5F);
  return layer;
}

static PlainBlock random_block(void) {
  PlainBlock block;
  block.qkv = random_layer(WIDTH, 3 * WIDTH, 0.25F);
  block.projection = random_layer(WIDTH, WIDTH, 0.125F);
  block.up = random_layer(WIDTH, HIDDEN, 0.125F);
  block.down = random_layer(HIDDEN, WIDTH, 0.0625F);
  block.logits = random_layer(WIDTH, VOCABULARY, 0.0625F);
  return block;
}

static void add_scaled(float* sum, float factor, const float* values, int count) {
  for (int i = 0; i < count; ++i) {
    sum[i] += factor * values[i];
  }
}

static float* plain_linear(const float* x, PlainLayer layer) {
  float* out = allocate(sizeof *out * TOKENS * layer.outputs);
  for (int token = 0; token < TOKENS; ++token) {
    float* row = out + token * layer.outputs;
    add_scaled(row, 1, layer.bias, layer.outputs);
    for (int i = 0; i < layer.inputs; ++i) {
      add_scaled(row, x[token * layer.inputs + i], layer.weight + i * layer.outputs, layer.outputs);
    }
  }
  return out;
}

static void plain_softmax(float* row, int length) {
  float largest = -INFINITY;
  for (int i = 0; i < length; ++i) {
    largest = fmaxf(largest, row[i]);
  }
  float sum = 0;
  for (int i = 0; i < length; ++i) {
    row[i] = expf(row[i] - largest);
    sum += row[i];
  }
  for (int i = 0; i < length; ++i) {
    row[i] /= sum;
  }
}

static float* plain_causal_attention(const float* qkv) {
  float* out = allocate(sizeof *out * TOKENS * WIDTH);
  for (int token = 0; token < TOKENS; ++token) {
    const int first = token / LENGTH * LENGTH;
    const int visible = token - first + 1;
    for (int column = 0; column < WIDTH; column += HEAD_SIZE) {
      const float* query = qkv + token * 3 * WIDTH + column;
      const float* keys = qkv + first * 3 * WIDTH + WIDTH + column;
      const float* values = keys + WIDTH;
      float weights[LENGTH] = {0};
      for (int j = 0; j < visible; ++j) {
        for (int d = 0; d < HEAD_SIZE; ++d) {
          weights[j] += query[d] * keys[j * 3 * WIDTH + d];
        }
        weights[j] /= sqrtf(HEAD_SIZE);
      }
      plain_softmax(weights, visible);
      for (int j = 0; j < visible; ++j) {
        add_scaled(out + token * WIDTH + column, weights[j], values + j * 3 * WIDTH, HEAD_SIZE);
      }
    }
  }
  return out;
}

static PlainResults run_plain_block(const PlainBlock* block, const float* input) {
  float* x =
      plain_linear(plain_causal_attention(plain_linear(input, block->qkv)), block->projection);
  add_scaled(x, 1, input, TOKENS * WIDTH);

  float* hidden = plain_linear(x, block->up);
  for (int i = 0; i < TOKENS * HIDDEN; ++i) {
    hidden[i] *= (1 + erff(hidden[i] / sqrtf(2))) / 2;
  }
  add_scaled(x, 1, plain_linear(hidden, block->down), TOKENS * WIDTH);

  float* probabilities = plain_linear(x, block->logits);
  for (int token = 0; token < TOKENS; ++token) {
    plain_softmax(probabilities + token * VOCABULARY, VOCABULARY);
  }
  const PlainResults results = {x, probabilities};
  return results;
}

/* Relative to each expected value plus the mean magnitude, since some lie near zero. NaN if any
 * result is. */
static double largest_error(const float* results, const float* expected, int64_t count) {
  double mean = 0;
  for (int64_t i = 0; i < count; ++i) {
    mean += fabsf(expected[i]) / (double)count;
  }
  double largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double error = fabsf(results[i] - expected[i]) / (fabsf(expected[i]) + mean);
    if (error > largest || isnan(error)) largest = error;
  }
  return largest;
}
