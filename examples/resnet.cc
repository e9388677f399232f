// The ResNet-50 training pipeline. Runs an epoch on a folder of images.
#include <feedline/feedline.h>

#include <chrono>
#include <iostream>

namespace {

feedline::Graph Train(const std::string& root, const std::string& device) {
  feedline::Graph graph;
  const feedline::Node reader =
      graph.Add("readers.file", {}, {{"file_root", root}, {"random_shuffle", true}});
  feedline::Node images = graph.Add("decoders.image_random_crop", {reader[0]},
                                    {{"device", device}, {"random_area", {0.08, 1.0}}});
  images = graph.Add("resize", {images}, {{"size", {224, 224}}});
  images = graph.Add("crop_mirror_normalize", {images},
                     {{"mirror", graph.Add("random.coin_flip")},
                      {"mean", {123.675, 116.28, 103.53}},
                      {"std", {58.395, 57.12, 57.375}}});
  graph.SetOutputs({images, reader[1]});
  return graph;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: resnet IMAGE_FOLDER [cpu|mixed]\n";
    return 2;
  }
  try {
    feedline::Pipeline pipeline(Train(argv[1], argc > 2 ? argv[2] : "cpu"),
                                {.batch_size = 64, .seed = 1});
    pipeline.Build();
    const auto start = std::chrono::steady_clock::now();
    size_t count = 0;
    for (const feedline::Batch& batch : pipeline) {
      // batch[0].data() is now float[batch.size()][3][224][224], and batch[1] has the labels.
      count += batch.size();
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::cout << "train: " << count << " images, "
              << static_cast<int>(static_cast<double>(count) / time.count()) << " images/s\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
