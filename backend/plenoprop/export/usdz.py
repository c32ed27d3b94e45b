"""An asset as a USDZ package for AR Quick Look: one mesh with a UsdPreviewSurface, Y up and in metres."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Kind, Sdf, Usd, UsdGeom, UsdShade, Vt

from ..asset.building import Asset
from ..geometry import GLTF_FROM_WORLD
from ..mesh.polygons import quads_and_triangles
from ..mesh.uv_mesh import UvMesh
from .formats import NAME, fast_png

Types = Sdf.ValueTypeNames
ROOT = f"/{NAME}"


def define_mesh(stage: Any, mesh: UvMesh, quad_count: int) -> Any:
    """Its vertices are welded across the seams, so that it stays closed."""
    quads, triangles = quads_and_triangles(mesh.faces, quad_count)
    corners = np.concatenate([quads.ravel(), triangles.ravel()]).astype(np.int32)
    points, welded = np.unique(mesh.vertices.astype(np.float32), axis=0, return_inverse=True)
    prim = UsdGeom.Mesh.Define(stage, f"{ROOT}/mesh")
    prim.CreatePointsAttr(points)
    prim.CreateExtentAttr(np.array([points.min(0), points.max(0)]))
    prim.CreateFaceVertexCountsAttr([4] * len(quads) + [3] * len(triangles))
    prim.CreateFaceVertexIndicesAttr(welded[corners].astype(np.int32))
    prim.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
    for name, kind, values in (("normals", Types.Normal3fArray, mesh.normals), ("st", Types.TexCoord2fArray, mesh.uvs)):
        primvar = UsdGeom.PrimvarsAPI(prim).CreatePrimvar(name, kind, UsdGeom.Tokens.faceVarying)
        primvar.Set(values.astype(np.float32))
        primvar.SetIndices(Vt.IntArray.FromNumpy(corners))
    return prim


def define_material(stage: Any) -> Any:
    material = UsdShade.Material.Define(stage, f"{ROOT}/material")

    def shader(name: str, kind: str) -> Any:
        node = UsdShade.Shader.Define(stage, material.GetPath().AppendChild(name))
        node.CreateIdAttr(kind)
        return node

    reader = shader("st", "UsdPrimvarReader_float2")
    reader.CreateInput("varname", Types.String).Set("st")

    def texture(name: str, colour_space: str) -> Any:
        node = shader(name, "UsdUVTexture")
        node.CreateInput("file", Types.Asset).Set(f"./{name}.png")
        node.CreateInput("sourceColorSpace", Types.Token).Set(colour_space)
        node.CreateInput("st", Types.Float2).ConnectToSource(reader.CreateOutput("result", Types.Float2))
        return node

    surface = shader("surface", "UsdPreviewSurface")
    colour = texture("base_colour", "sRGB")
    surface.CreateInput("diffuseColor", Types.Color3f).ConnectToSource(colour.CreateOutput("rgb", Types.Float3))
    normal = texture("normal", "raw")
    normal.CreateInput("scale", Types.Float4).Set((2, 2, 2, 1))
    normal.CreateInput("bias", Types.Float4).Set((-1, -1, -1, 0))
    surface.CreateInput("normal", Types.Normal3f).ConnectToSource(normal.CreateOutput("rgb", Types.Float3))
    packed = texture("orm", "raw")
    for name, channel in zip(("occlusion", "roughness", "metallic"), "rgb", strict=True):
        surface.CreateInput(name, Types.Float).ConnectToSource(packed.CreateOutput(channel, Types.Float))
    material.CreateSurfaceOutput().ConnectToSource(surface.CreateOutput("surface", Types.Token))
    return material


def write_usdz(path: Path, mesh: UvMesh, asset: Asset) -> None:
    stage = Usd.Stage.CreateInMemory()
    root = UsdGeom.Xform.Define(stage, ROOT).GetPrim()
    stage.SetDefaultPrim(root)
    Usd.ModelAPI(root).SetKind(Kind.Tokens.component)
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y)
    UsdGeom.SetStageMetersPerUnit(stage, 1)
    prim = define_mesh(stage, mesh.moved(GLTF_FROM_WORLD), int(asset.quads))
    UsdShade.MaterialBindingAPI.Apply(prim.GetPrim()).Bind(define_material(stage))

    maps = {"base_colour": asset.base_colour, "normal": asset.normal_map, "orm": asset.packed_map}
    with tempfile.TemporaryDirectory() as scratch, Sdf.ZipFileWriter.CreateNew(str(path)) as package:
        layer = Path(scratch, f"{NAME}.usdc")
        stage.GetRootLayer().Export(str(layer))
        package.AddFile(str(layer), layer.name)
        for name, pixels in maps.items():
            file = Path(scratch, f"{name}.png")
            fast_png(pixels).save(file)
            package.AddFile(str(file), file.name)
