//! Compiles WGSL as wgpu's Vulkan backend does, and asks the driver what came of it.

// Every Vulkan call is unsafe. These pass structures that outlive the call, and no pipeline ever runs.
#![expect(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};

use ash::khr::pipeline_executable_properties as executables;
use ash::vk;
use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::Outcome;

pub struct Compiled {
    /// By the driver's names, such as `VGPRs`.
    pub statistics: BTreeMap<String, u64>,
    /// The disassembly.
    pub code: String,
}

pub struct Compiler {
    device: ash::Device,
    queries: executables::Device,
    /// Keeps the loader in memory.
    _entry: ash::Entry,
}

impl Compiler {
    /// wgpu leaves the bounds checks of buffers to the hardware, by robust buffer access. That limits which loads the
    /// driver may merge, so it is switched on here too.
    pub fn open() -> Outcome<Self> {
        let entry = unsafe { ash::Entry::load()? };
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        let instance = unsafe { entry.create_instance(&info, None)? };
        let card = *unsafe { instance.enumerate_physical_devices()? }.first().ok_or("RADV shows no card")?;

        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let extensions = [executables::NAME, ash::ext::robustness2::NAME].map(CStr::as_ptr);
        let features = vk::PhysicalDeviceFeatures::default().robust_buffer_access(true);
        let mut robustness = vk::PhysicalDeviceRobustness2FeaturesEXT::default().robust_buffer_access2(true);
        let mut statistics =
            vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default().pipeline_executable_info(true);
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .enabled_features(&features)
            .push_next(&mut robustness)
            .push_next(&mut statistics);
        let device = unsafe { instance.create_device(card, &info, None)? };
        Ok(Self { queries: executables::Device::new(&instance, &device), device, _entry: entry })
    }

    pub fn compile(&self, wgsl: &str) -> Outcome<Compiled> {
        let executable = vk::PipelineExecutableInfoKHR::default().pipeline(self.pipeline(wgsl)?);
        let mut statistics = BTreeMap::new();
        for figure in unsafe { self.queries.get_pipeline_executable_statistics(&executable)? } {
            statistics.insert(figure.name_as_c_str()?.to_str()?.into(), unsafe { figure.value.u64 });
        }
        Ok(Compiled { statistics, code: self.disassembly(&executable)? })
    }

    fn pipeline(&self, wgsl: &str) -> Outcome<vk::Pipeline> {
        let module = naga::front::wgsl::parse_str(wgsl)?;
        let bindings: Vec<_> = (module.global_variables.iter())
            .filter_map(|(_, variable)| {
                let kind = match variable.space {
                    naga::AddressSpace::Uniform => vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC,
                    _ => vk::DescriptorType::STORAGE_BUFFER,
                };
                let binding = vk::DescriptorSetLayoutBinding::default().binding(variable.binding?.binding);
                Some(binding.descriptor_type(kind).descriptor_count(1).stage_flags(vk::ShaderStageFlags::COMPUTE))
            })
            .collect();
        let (words, name) = (spirv(&module)?, CString::new(module.entry_points[0].name.as_str())?);
        let set = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        let sets = [unsafe { self.device.create_descriptor_set_layout(&set, None)? }];
        let layout = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets);
        let shader = vk::ShaderModuleCreateInfo::default().code(&words);
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .flags(vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE)
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(unsafe { self.device.create_shader_module(&shader, None)? })
            .name(&name);
        let captures = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR
            | vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
        let info = vk::ComputePipelineCreateInfo::default()
            .flags(captures)
            .stage(stage)
            .layout(unsafe { self.device.create_pipeline_layout(&layout, None)? });
        let pipelines = unsafe { self.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None) };
        Ok(pipelines.map_err(|(_, error)| error)?[0])
    }

    /// The first query gives each listing's size, and the second fills the one that has a buffer.
    fn disassembly(&self, executable: &vk::PipelineExecutableInfoKHR) -> Outcome<String> {
        let mut listings = unsafe { self.queries.get_pipeline_executable_internal_representations(executable)? };
        let assembly = (listings.iter_mut().find(|listing| listing.name_as_c_str() == Ok(c"Assembly")))
            .ok_or("the driver lists no assembly")?;
        let mut text = vec![0u8; assembly.data_size];
        assembly.p_data = text.as_mut_ptr().cast();
        let (query, mut count) =
            (self.queries.fp().get_pipeline_executable_internal_representations_khr, listings.len() as u32);
        unsafe { query(self.device.handle(), executable, &mut count, listings.as_mut_ptr()) }.result()?;
        Ok(CStr::from_bytes_until_nul(&text)?.to_str()?.into())
    }
}

/// With the guards that `src/device/pipelines.rs` gives the kernels of `shaders/`. A map has no loop to guard.
fn spirv(module: &naga::Module) -> Outcome<Vec<u32>> {
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module)?;
    let options = spv::Options {
        lang_version: (1, 6),
        bounds_check_policies: BoundsCheckPolicies {
            index: BoundsCheckPolicy::Restrict,
            buffer: BoundsCheckPolicy::Unchecked,
            ..Default::default()
        },
        force_loop_bounding: false,
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        ..Default::default()
    };
    Ok(spv::write_vec(module, &info, &options, None)?)
}
