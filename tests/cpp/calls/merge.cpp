#include "calls/merge.hpp"

#include <cmath>
#include <utility>

#include "calls/attention_reference.hpp"
#include "calls/logits.hpp"

namespace kops_test {
namespace {

/// The element of lse that goes with vector number `vector` of an out of `shape`.
std::int64_t lse_position(const Shape& shape, std::int64_t vector) {
  const std::int64_t rows = shape.end()[-3];
  const std::int64_t heads = shape.end()[-2];
  return (vector / heads / rows * heads + vector % heads) * rows + vector / heads % rows;
}

MergeTensors make_tensors(Device device, const MergeSpec& spec) {
  Random seeds(spec.seed);
  MergeTensors tensors;
  for (const Type type : spec.part_types) {
    const Array lse = Array::input(device, spec.lse_type, lse_shape(spec.shape), spec.lse_layout);
    lse.fill([&, seed = seeds.bits()](std::int64_t i) {
      Random random(seed, i);
      if (random.one_in(4)) return -kInfinity;
      return spec.lse_centre + random.uniform(-spec.lse_spread, spec.lse_spread);
    });
    const std::vector<double> lses = lse.values();
    const Array out = Array::input(device, type, spec.shape, spec.part_layout);
    out.fill([&, seed = seeds.bits()](std::int64_t i) {
      const bool empty = lses[lse_position(spec.shape, i / spec.shape.back())] == -kInfinity;
      return empty ? kNan : Random(seed, i).with_outliers();
    });
    tensors.outs.push_back(out);
    tensors.lses.push_back(lse);
  }
  tensors.out = spec.in_place ? tensors.outs[*spec.in_place]
                              : Array::output(device, spec.type, spec.shape, spec.out_layout);
  if (spec.lse) {
    tensors.lse = spec.in_place ? tensors.lses[*spec.in_place]
                                : Array::output(device, spec.lse_type, lse_shape(spec.shape),
                                                spec.lse_layout);
  }
  return tensors;
}

AttentionResults reference(const MergeSpec& spec, const MergeTensors& tensors) {
  std::vector<std::vector<double>> outs;
  std::vector<std::vector<double>> lses;
  for (std::size_t part = 0; part < tensors.outs.size(); ++part) {
    outs.push_back(tensors.outs[part].values());
    lses.push_back(tensors.lses[part].values());
  }
  AttentionResults results{std::vector<Element>(outs[0].size()),
                           std::vector<Element>(lses[0].size())};
  const std::int64_t channels = spec.shape.back();
  for (std::int64_t vector = 0; vector < std::ssize(results.lse); ++vector) {
    const std::int64_t position = lse_position(spec.shape, vector);
    Logits logits;
    for (const std::vector<double>& lse : lses) {
      logits.add(lse[position], lse[position], std::abs(lse[position]));
    }
    const Distribution weights = normalize(logits);
    results.lse[position] = {weights.lse, weights.plain_lse, weights.lse_magnitude};

    for (std::int64_t i = vector * channels; i < (vector + 1) * channels; ++i) {
      Element& element = results.out[i];
      for (std::size_t part = 0; part < outs.size(); ++part) {
        if (logits.exact[part] == -kInfinity) continue;
        element.exact += weights.exact[part] * outs[part][i];
        element.plain += weights.plain[part] * outs[part][i];
        element.magnitude += weights.exact[part] * std::abs(outs[part][i]) * weights.lse_magnitude;
      }
      element.plain = round_to(tensors.out.type(), element.plain);
      element.rounded = std::abs(element.exact);
    }
  }
  return results;
}

}  // namespace

std::function<kops_status(const kops_exec*)> merge_invoker(const MergeTensors& tensors) {
  std::vector<const DLTensor*> outs;
  std::vector<const DLTensor*> lses;
  for (std::size_t part = 0; part < tensors.outs.size(); ++part) {
    outs.push_back(tensors.outs[part].tensor());
    lses.push_back(tensors.lses[part].tensor());
  }
  return [tensors, outs, lses](const kops_exec* exec) {
    return kops_merge_attention(outs.data(), lses.data(), outs.size(), tensors.out.tensor(),
                                tensors.lse.tensor(), exec);
  };
}

Call prepare(Device device, const MergeSpec& spec) {
  const MergeTensors tensors = make_tensors(device, spec);
  Call call{.device = device,
            .label = text("merge of ", tensors.outs.size(), spec.in_place ? " in place" : ""),
            .invoke = merge_invoker(tensors)};
  call.add_input("outs[0]", tensors.outs[0]);
  call.inputs.insert(call.inputs.end(), tensors.outs.begin() + 1, tensors.outs.end());
  call.inputs.insert(call.inputs.end(), tensors.lses.begin(), tensors.lses.end());
  AttentionResults expected = reference(spec, tensors);
  call.add_output("out", tensors.out, std::move(expected.out));
  call.add_output("lse", tensors.lse, std::move(expected.lse));
  call.upload_inputs();
  return call;
}

}  // namespace kops_test
