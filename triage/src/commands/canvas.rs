//! A picture of a few colours, with lines and text, which is saved as PNG.

use std::convert::Infallible;
use std::io::Write;

use embedded_graphics::mono_font::MonoTextStyle;
use embedded_graphics::mono_font::iso_8859_1::FONT_8X13;
use embedded_graphics::pixelcolor::Gray8;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Line, PrimitiveStyle};
use embedded_graphics::text::{Baseline, Text};

pub const LETTER_WIDTH: i32 = 8;
const PALETTE: [u8; 18] = [255, 255, 255, 30, 34, 40, 222, 225, 230, 20, 100, 190, 205, 35, 35, 170, 100, 0];

/// A place in the palette.
#[derive(Clone, Copy)]
pub enum Colour {
    Text = 1,
    Grid,
    Series,
    Onset,
    Change,
}

pub struct Canvas {
    size: Size,
    pixels: Vec<u8>,
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        self.size
    }
}

impl DrawTarget for Canvas {
    type Color = Gray8;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Gray8>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        let area = self.bounding_box();
        for Pixel(point, colour) in pixels.into_iter().filter(|pixel| area.contains(pixel.0)) {
            self.pixels[point.y as usize * self.size.width as usize + point.x as usize] = colour.luma();
        }
        Ok(())
    }
}

impl Canvas {
    pub fn new(width: i32, height: i32) -> Self {
        Self { size: Size::new(width as u32, height as u32), pixels: vec![0; (width * height) as usize] }
    }

    pub fn line(&mut self, from: (i32, i32), to: (i32, i32), colour: Colour, width: u32) {
        let style = PrimitiveStyle::with_stroke(Gray8::new(colour as u8), width);
        let Ok(()) = Line::new(from.into(), to.into()).into_styled(style).draw(self);
    }

    /// From its top left corner.
    pub fn text(&mut self, corner: (i32, i32), text: &str, colour: Colour) {
        let style = MonoTextStyle::new(&FONT_8X13, Gray8::new(colour as u8));
        let Ok(_) = Text::with_baseline(&text.replace('…', "..."), corner.into(), style, Baseline::Top).draw(self);
    }

    pub fn save(&self, file: impl Write) -> Result<(), png::EncodingError> {
        let mut encoder = png::Encoder::new(file, self.size.width, self.size.height);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(&PALETTE[..]);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.pixels)?;
        writer.finish()
    }
}
