// Where the emulated nvJPEG gets its pixels: libjpeg, with every warning taken as an error.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <cstdio>
#include <span>
#include <vector>

// This needs <cstdio> first.
#include <jpeglib.h>

namespace emulator {

struct Jpeg {
  // Reads the header, and with `rgb` the pixels too.
  bool Read(std::span<const uint8_t> bytes, std::vector<uint8_t>* rgb) {
    std::jmp_buf jump;
    jpeg_error_mgr errors{};
    jpeg_decompress_struct info{.err = jpeg_std_error(&errors), .client_data = &jump};
    errors.error_exit = [](j_common_ptr common) {
      std::longjmp(*static_cast<std::jmp_buf*>(common->client_data), 1);
    };
    errors.emit_message = [](j_common_ptr common, int level) {
      if (level < 0) common->err->error_exit(common);
    };
    if (setjmp(jump) != 0) {
      jpeg_destroy_decompress(&info);
      return false;
    }
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, bytes.data(), bytes.size());
    jpeg_read_header(&info, TRUE);
    width = static_cast<int>(info.image_width);
    height = static_cast<int>(info.image_height);
    progressive = info.progressive_mode != 0;
    suits_engines = !progressive && info.max_h_samp_factor <= 2 && info.num_components != 4;
    if (rgb != nullptr) {
      info.out_color_space = JCS_RGB;
      jpeg_start_decompress(&info);
      rgb->resize(size_t{3} * width * height);
      while (info.output_scanline < info.output_height) {
        JSAMPROW row = &(*rgb)[size_t{3} * width * info.output_scanline];
        jpeg_read_scanlines(&info, &row, 1);
      }
    }
    jpeg_destroy_decompress(&info);
    return true;
  }

  int width = 0;
  int height = 0;
  bool progressive = false;
  bool suits_engines = false;
};

}  // namespace emulator
